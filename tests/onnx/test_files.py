"""Damaged, invalid and unsupported models get one clear error."""

import subprocess
import sys

import numpy as np
import pytest

import polyc
from tests.onnx.models import onnx, parse, randn

WEIGHTS = randn(4, 300)


@pytest.fixture
def path(tmp_path):
    """A model whose weights are in a file beside it."""
    (folder := tmp_path / "model").mkdir()
    model = parse("g (float[4] x) => (float[300] y) { y = MatMul(x, w) }", w=WEIGHTS)
    onnx.save(model, folder / "m.onnx", save_as_external_data=True, location="weights")
    return folder / "m.onnx"


def relocate(path, location):
    model = onnx.load(path, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = str(location)
    path.write_bytes(model.SerializeToString())


def test_external_data_is_read(path):
    np.testing.assert_allclose(polyc.from_onnx(path).evaluate(np.float32([0, 1, 0, 0])), WEIGHTS[1])


@pytest.mark.parametrize("route", ["parent", "absolute", "link"])
def test_external_data_stays_in_the_folder(path, route):
    outside = (path.parent / "weights").rename(path.parent.parent / "weights")
    (path.parent / "link").symlink_to(outside)
    relocate(path, {"parent": "../weights", "absolute": outside, "link": "link"}[route])
    with pytest.raises(polyc.InvalidModelError, match="outside the model's folder"):
        polyc.from_onnx(path)


def cached(path, shared=False):
    """The model as a Hugging Face cache holds it."""
    cache = path.parent.parent / "hub"
    blobs, snapshot = cache / "models--a--b/blobs", cache / "models--a--b/snapshots/0123/onnx"
    for folder in (blobs, snapshot, cache / "blobs/ab"):
        folder.mkdir(parents=True)
    for number, file in enumerate(sorted(path.parent.iterdir())):
        file.rename(blobs / str(number))
        (snapshot / file.name).symlink_to(f"../../../blobs/{number}")
    if shared:
        (blobs / "1").rename(cache / "blobs/ab/abcd")
        (blobs / "1").symlink_to("../../blobs/ab/abcd")
    return snapshot / path.name


@pytest.mark.parametrize("shared", [False, True])
def test_external_data_is_read_from_a_hugging_face_cache(path, shared):
    graph = polyc.from_onnx(cached(path, shared))
    np.testing.assert_array_equal(graph.evaluate(np.eye(4, dtype=np.float32)[2]), WEIGHTS[2])


@pytest.mark.parametrize("route", ["spelling", "link", "blob", "blobs", "neighbour"])
def test_external_data_stays_in_the_store_of_a_cached_model(path, route, tmp_path):
    path = cached(path)
    link, blobs = path.parent / "weights", path.parents[3] / "blobs"
    if route == "spelling":
        relocate(path, "../../../blobs/1")
    elif route == "blobs":
        blobs.symlink_to(blobs.rename(tmp_path / "private"))
    else:
        outside = tmp_path / ("hub/models--c--d/blobs/1" if route == "neighbour" else "hub/token")
        outside.parent.mkdir(parents=True, exist_ok=True)
        (blobs / "1").rename(outside)
        link = blobs / "1" if route == "blob" else link
        link.unlink(missing_ok=True)
        link.symlink_to(outside)
    with pytest.raises(polyc.InvalidModelError, match="outside the model's folder"):
        polyc.from_onnx(path)


def test_external_data_must_be_there(path):
    with pytest.raises(polyc.InvalidModelError, match="pass the model's path"):
        polyc.from_onnx(onnx.load(path, load_external_data=False))
    (path.parent / "weights").write_bytes(bytes(100))
    with pytest.raises(polyc.InvalidModelError, match="too short"):
        polyc.from_onnx(path)
    (path.parent / "weights").unlink()
    with pytest.raises(polyc.InvalidModelError, match="missing"):
        polyc.from_onnx(path)


def test_every_truncation_is_refused(path):
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(polyc.InvalidModelError, match="truncated"):
            polyc.from_onnx(path)


def test_a_changed_byte_gives_a_graph_or_an_error_of_polyc(tmp_path):
    text = """g (float[n, 2, 4, 4] x) => (float y) {
        c = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(x, w)  s = Shape(c)  r = Reshape(c, s)
        p = MaxPool<kernel_shape = [2, 2]>(r)  y = Softmax<axis = 1>(p) }"""
    whole, random, refused = parse(text, w=randn(1, 2, 1, 1)).SerializeToString(), np.random.default_rng(0), 0
    for position in range(len(whole)):
        (tmp_path / "m").write_bytes(whole[:position] + bytes([random.integers(256)]) + whole[position + 1 :])
        try:
            polyc.from_onnx(tmp_path / "m")
        except polyc.PolycError:
            refused += 1
    assert refused > len(whole) / 2


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("y = Relu(z)", polyc.InvalidModelError, "'z' is used before"),
        ("y = Relu<slope = 1>(x)", polyc.InvalidModelError, "no attribute slope"),
        ("y = Concat(x, x)", polyc.InvalidModelError, "axis is missing"),
        ("y = Add(x, n)", polyc.InvalidModelError, "int64, not float32"),
        ("y = Add(x)", polyc.InvalidModelError, "1 inputs"),
        ("y = MatMul(x, x)", polyc.ShapeError, r"node y .*\(2, 3\) and \(2, 3\)"),
    ],
)
def test_an_invalid_node_is_named(body, error, message):
    with pytest.raises(error, match=message):
        polyc.from_onnx(parse(f"g (float[2, 3] x, int64[3] n) => (float y) {{ {body} }}"))


def test_one_error_lists_all_that_is_unsupported():
    text = """g (float[2, 2] x, bool c, string[1] s) => (float y) {
        a = Det(x)  b = mine.Twist(x)
        y = If(c) <then_branch = t () => (float r) { r = ImageDecoder(a) },
            else_branch = e () => (float q) { q = Neg(a) }> }"""
    with pytest.raises(polyc.UnsupportedError, match="Det, ImageDecoder, mine.Twist; .*: string"):
        polyc.from_onnx(parse(text, domains=', "mine" : 1'))


@pytest.mark.parametrize(("opset", "message"), [(6, "before 7"), (999, "newer than the onnx package")])
def test_operator_sets_out_of_range(opset, message):
    with pytest.raises(polyc.UnsupportedError, match=message):
        polyc.from_onnx(parse("g (float[2] x) => (float[2] y) { y = Add(x, x) }", opset))


def test_a_missing_extra_names_its_command():
    script = "import sys, polyc; sys.modules['onnx'] = None; polyc.from_onnx('model.onnx')"
    assert (
        "pip install 'polyc[onnx]'"
        in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    )
