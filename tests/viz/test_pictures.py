"""Views other than the iteration space, files, notebook hooks and bad requests."""

import pickle
import runpy
import sys
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest

import polyc
from polyc.viz.memory import blocks_of
from polyc.viz.palette import INK
from tests.needs import needs_module
from tests.viz.subjects import HOSTILE, Page, matmul, perceptron, program, quoted, refused, residual_network, time_tiled

SUBJECTS = {
    "program": lambda: program(quoted, (9,)),
    "schedule": lambda: program(quoted, (9,)).schedule().tile({"i": 4}),
    "estimate": lambda: program(quoted, (9,)).schedule().estimate(polyc.Machine(name=HOSTILE)),
    "error": lambda: refused(lambda: program(quoted, (9,)).schedule().reverse("i")),
    "graph": lambda: perceptron(HOSTILE),
    "model": lambda: polyc.compile(perceptron(HOSTILE)),
}


@pytest.fixture
def extra():
    needs_module("matplotlib")
    needs_module("pygraphviz")


@pytest.fixture
def no_extra(monkeypatch):
    for name in [*sys.modules, "matplotlib", "pygraphviz"]:
        if name.partition(".")[0] in ("matplotlib", "pygraphviz"):
            monkeypatch.setitem(sys.modules, name, None)


def boxes_of(picture):
    """The left, top, right and bottom of each box of a still diagram."""
    frames = (patch for patch in picture.figure().axes[0].patches if hasattr(patch, "get_boxstyle"))
    return [(f.get_x(), f.get_y(), f.get_x() + f.get_width(), f.get_y() + f.get_height()) for f in frames]


@pytest.mark.parametrize("kind", SUBJECTS)
def test_everything_draws_itself_and_names_stay_text(kind, extra, tmp_path):
    subject = SUBJECTS[kind]()
    bundle = subject._repr_mimebundle_()
    assert bundle.keys() == {"text/html", "image/png"}
    assert [tag for tag, _ in Page(bundle["text/html"]).tags] == ["div", "div", "img", "script", "script"]
    page = Page(polyc.report(subject, tmp_path / "page.html").read_text(encoding="utf-8"))
    assert [tag for tag, _ in page.tags].count("script") == 1
    assert HOSTILE in page.text or HOSTILE in page.spaces[0]["statements"][0]["text"]
    links = [
        value for _, attributes in page.tags for name, value in attributes.items() if name.endswith(("src", "href"))
    ]
    assert all(link.startswith(("data:", "#")) for link in links)


@pytest.mark.parametrize("kind", ["graph", "estimate", "program"])
def test_control_characters_are_spelled_out(kind, extra, tmp_path):
    name, spelled = "\x01\x1b\x85\uffff", r"\x01\x1b\x85\uffff"
    if kind == "program":
        (tmp_path / "loop.py").write_text(f"def f(A):\n    for i in range(9):\n        A[i] = 1  # {name}\n")
        subject = program(runpy.run_path(str(tmp_path / "loop.py"))["f"], (9,))
    elif kind == "graph":
        subject = perceptron(name)
    else:
        subject = program(quoted, (9,)).schedule().estimate(polyc.Machine(name=f"{name}\0\udc80: {INK}"))
        spelled += rf"\x00\udc80: {INK}"
    figure = ElementTree.parse(polyc.draw(subject).save(tmp_path / "figure.svg"))
    assert spelled in "".join(figure.getroot().itertext())
    page = polyc.report(subject, tmp_path / "page.html").read_text(encoding="utf-8")
    assert spelled in page and not set(name) & set(page)


@pytest.mark.parametrize("kind", SUBJECTS)
def test_without_the_extra_there_is_text_and_the_install_command(kind, no_extra, tmp_path):
    subject = SUBJECTS[kind]()
    bundle = subject._repr_mimebundle_()
    page, word = (
        Page(bundle["text/html"]),
        {"graph": "matmul", "model": "kernel 0", "error": "cannot", "estimate": "FLOP"},
    )
    assert bundle.keys() == {"text/html"}
    assert "pip install 'polyc[viz]'" in page.text and word.get(kind, "for i") in page.text
    assert polyc.report(subject, tmp_path / "page.html").stat().st_size
    with pytest.raises(ModuleNotFoundError, match=r"polyc\[viz\]"):
        polyc.draw(subject).save(tmp_path / "figure.svg")


@pytest.mark.parametrize(("kind", "view"), [("schedule", "steps"), ("graph", "passes"), ("estimate", "roofline")])
def test_figures_save_as_svg_and_pdf(kind, view, extra, tmp_path):
    picture = polyc.draw(SUBJECTS[kind](), view)
    assert "</script>" in "".join(ElementTree.parse(picture.save(tmp_path / "figure.svg")).getroot().itertext())
    assert picture.save(tmp_path / "figure.pdf").read_bytes().startswith(b"%PDF")


def test_a_billion_iterations_take_under_a_megabyte(extra):
    square = (1000, 1000)
    bundle = program(matmul, square, square, square).autoschedule()._repr_mimebundle_()
    assert sum(len(part.encode()) for part in bundle.values()) < 1e6


@pytest.mark.parametrize("parts", [2, 5])
def test_the_tree_marks_its_loops_and_keeps_their_order(parts, extra):
    schedule = program(matmul, (64, 64), (64, 64), (64, 64)).schedule().distribute("j").distribute("i")
    schedule = schedule.tile({"S1.i": 8}).parallel("i_tile").vectorize("S1.j").unroll("S1.i", 2)
    schedule = schedule.split("S0", *(f"j == {j}" for j in range(parts - 1)))
    texts = {text.get_text(): text.get_position() for text in polyc.draw(schedule, "tree").figure().axes[0].texts}
    assert {"for i_tile ← i // 8", "tiles, parallel", "vector", "unroll 2"} <= texts.keys()
    places = [texts[name][parts > 4] for name in (*(f"S0_{part}" for part in range(parts)), "S1")]
    assert places == sorted(places)


def test_the_dependence_graph_names_every_dependence(extra):
    text = Page(polyc.draw(program(matmul, (4, 4), (4, 4), (4, 4)), "dependences").to_html()).text
    assert all(label in text for label in ("flow: C", "output: C", "self flow: C (reduction)"))


def test_the_roofline_puts_points_and_roofs_where_the_numbers_say(extra):
    machine, source = polyc.Machine(cores=4), program(matmul, (200, 200), (200, 200), (200, 200)).schedule()
    estimate = source.estimate(machine)
    figure = polyc.draw({"naive": source}, measured={"naive": 0.5}, machine=machine).figure()
    for axes, level in zip(figure.axes, ("L2", "L3", "memory"), strict=True):
        lines = {line.get_gid(): line.get_xydata() for line in reversed(axes.lines)}
        x = estimate.flops / estimate.bytes[level]
        np.testing.assert_allclose(lines["estimated"], [[x, estimate.flops / estimate.seconds / 1e9]])
        np.testing.assert_allclose(lines["measured"], [[x, 2 * 200**3 / 0.5 / 1e9]])
    np.testing.assert_allclose(lines["roof"][1], [192 / 25, 192])


def test_schedules_and_kernels_are_measured_on_the_arguments(extra):
    model, x = polyc.compile(perceptron()), np.ones((4, 16), np.float32)
    of_model = polyc.draw(model, "roofline", args=(x,)).figure()
    assert [line.get_gid() for line in of_model.axes[0].lines].count("measured") == len(model.kernels) == 3
    of_schedules = polyc.draw([time_tiled()], args=(8, np.ones(12))).figure()
    assert [line.get_gid() for line in of_schedules.axes[0].lines].count("measured") == 1


def test_a_deep_network_is_folded_into_columns_with_nothing_overlapping(extra):
    graph = residual_network()
    boxes = boxes_of(polyc.draw(graph))
    assert len(boxes) > sum(node.op != "constant" for node in graph.nodes) > 170
    assert max(right for _, _, right, _ in boxes) < 1200 and max(bottom for *_, bottom in boxes) < 6000
    assert not [
        (a, b) for a, b in combinations(boxes, 2) if a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]
    ]


def test_passes_groups_and_layouts(extra):
    graph = residual_network(blocks=(1,), width=16)
    before, after = polyc.draw(graph, "passes", passes=["fold_batch_norm", "dce"]).to_html().split("<figure>")[1:]
    assert "batch_norm(" in before and "= batch_norm(" not in after and "class=marked" in after
    text = Page(polyc.draw(polyc.compile(graph, machine=polyc.Machine(), layouts={"conv_2": "blocked"})).to_html()).text
    assert all(words in text for words in ("contract add max", "layout nhwc", "layout blocked"))


def test_blocks_of_the_memory_plan_never_overlap():
    model = polyc.compile(residual_network(blocks=(2, 1)), machine=polyc.Machine())
    blocks = blocks_of(model.plan, {})
    together = [(a, b) for a, b in combinations(blocks, 2) if a.first <= b.last and b.first <= a.last]
    assert together and all(a.offset + a.size <= b.offset or b.offset + b.size <= a.offset for a, b in together)
    assert 0 <= model.plan.arena({}).size - max(block.offset + block.size for block in blocks) < 64


def test_the_memory_plan_takes_symbolic_sizes(extra):
    assert "batch = 1000" in polyc.draw(perceptron(batch="batch"), "memory", sizes={"batch": 1000}).to_html()


def test_an_error_pickles_without_its_picture():
    error = SUBJECTS["error"]()
    copy = pickle.loads(pickle.dumps(error))
    assert (str(copy), copy.array, copy.witness) == (str(error), "A", error.witness)
    assert copy._repr_mimebundle_() == {} and copy._repr_html_() is None


@pytest.mark.parametrize(
    ("view", "options", "message"),
    [
        ("kernels", {}, "choose from change, space"),
        ("space", {"axes": ("t", "k")}, "choose from t, i"),
        ("space", {"axes": ("t", "t")}, "two or three different"),
        ("space", {"slices": {"t": 1}}, "it is an axis"),
        ("space", {"colour": "red"}, "choose from order"),
        ("space", {"dependences": ["true"]}, "choose from flow"),
        ("space", {"size": 1000}, "size of a picture"),
        ("space", {"statements": ["S7"]}, "the statements are S0"),
        ("space", {"color": "tile"}, "color"),
        ("tree", {"size": 4}, "the view 'tree'"),
        ("roofline", {"measured": {"other": 1}}, "positive seconds"),
    ],
)
def test_bad_requests_say_what_is_possible(view, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        polyc.draw(time_tiled(), view, **options)


def test_bad_subjects_sizes_and_file_names(tmp_path):
    with pytest.raises(ValueError, match="more than 20,000 points"):
        polyc.draw(program(matmul, (99, 99), (99, 99), (99, 99)), size=64)
    with pytest.raises(TypeError, match="cannot draw a function"):
        polyc.report(matmul, tmp_path / "page.html")
    with pytest.raises(ValueError, match="must end in"):
        polyc.draw(time_tiled()).save(tmp_path / "figure.gif")
    assert not list(tmp_path.iterdir())
