"""The interactive views, driven in headless Chromium. A console message or a request fails the test."""

import pytest

import polyc
from tests.needs import needs, needs_module
from tests.viz.subjects import HOSTILE, drawn, lu, perceptron, program, quoted, refused, residual_network, time_tiled

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

# As JupyterLab and VS Code do it: the markup goes in first, and then each script is replaced by a copy, which runs.
INSERT = """(html) => {
    const output = document.body.appendChild(document.createElement("div"));
    output.innerHTML = html;
    for (const script of output.querySelectorAll("script")) {
        script.replaceWith(Object.assign(document.createElement("script"), {type: script.type, text: script.text}));
    }
}"""


@pytest.fixture(scope="module")
def browser():
    needs_module("matplotlib")
    needs_module("pygraphviz")
    chromium = needs("chromium")
    with needs_module("playwright.sync_api", "playwright").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser):
    page, complaints = browser.new_page(viewport={"width": 1200, "height": 900}), []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or complaints.append(request.url))
    yield page
    assert page.evaluate("window.hacked") is None
    page.close()
    assert not complaints


def in_notebook(page, *subjects):
    for subject in subjects:
        page.evaluate(INSERT, subject._repr_html_())
    return page.locator(".polyc").all()


def numbers(root, selector, attribute="data-instance"):
    return root.locator(selector).evaluate_all("(all, name) => all.map((e) => e.getAttribute(name))", attribute)


def test_the_slider_plays_the_order_and_shows_what_the_tile_touches(page):
    schedule = time_tiled()
    space, (view,) = drawn(schedule), in_notebook(page, schedule)
    after = view.locator(".polyc-panel").last
    view.locator("[name=time]").fill("10")
    done = {space["instances"][int(n)] for n in numbers(after, ".polyc-point:not(.polyc-pending)")}
    assert done == {("S0", t, i) for t in range(3) for i in range(1, 4 - t)} | {("S0", 0, i) for i in range(4, 8)}
    # The tile with t < 4 and 4 <= i + t < 8 writes A[1] to A[7], and reads A[0] and A[8] too.
    assert sorted(map(int, numbers(after, ".polyc-written", "x"))) == [10 * i for i in range(1, 8)]
    assert sorted(map(int, numbers(after, ".polyc-read", "x"))) == [0, 80]
    assert numbers(after, ".polyc-current", "data-tile") == ["1"]
    view.locator("[name=play]").click()
    page.wait_for_function("document.querySelector('[name=time]').value > 11")


def test_hovering_tells_the_line_the_accesses_and_the_dependences(page):
    schedule = time_tiled()
    number, (view,) = drawn(schedule)["instances"].index(("S0", 3, 5)), in_notebook(page, schedule)
    view.locator(f"[data-instance='{number}']").last.hover()
    head, writes, reads, after, before = view.locator(".polyc-details").inner_text().splitlines()
    assert head == f"S0(t=3, i=5)  line {schedule.program.statements[0].line}: A[i] = (A[i - 1] + A[i] + A[i + 1]) / 3"
    assert (writes, reads) == ("writes A[5]", "reads  A[4], A[5], A[6]")
    assert "S0(t=2, i=6) [flow A" in after and "S0(t=4, i=4) [flow A" in before
    assert view.locator(".polyc-ring").count() == 2


def test_two_views_on_a_page_are_independent(page):
    first, second = in_notebook(page, time_tiled(), time_tiled())
    first.locator("[name=time]").fill("0")
    second.locator("[name=step]").select_option("1")
    assert (first.locator(".polyc-pending").count(), second.locator(".polyc-pending").count()) == (160, 0)
    assert first.locator("polygon.polyc-tile").count() > 0 == second.locator("polygon.polyc-tile").count()
    second.get_by_role("tab", name="Schedule tree").click()
    assert (
        second.locator(".polyc-diagram").first.is_visible() and not first.locator(".polyc-diagram").first.is_visible()
    )


def test_axes_slices_colours_and_three_dimensions(page):
    schedule = program(lu, (7, 7)).schedule().parallel("i")
    space, (view,) = drawn(schedule), in_notebook(page, polyc.draw(schedule, "space", axes=("i", "j")))

    def shown():
        return {space["instances"][int(n)] for n in numbers(view, ".polyc-point")}

    view.locator("[name=slice0]").select_option("2")
    assert shown() == {instance for instance in space["instances"] if instance[1] == 2}
    view.locator("[name=colour]").select_option("thread")
    assert len(set(numbers(view, ".polyc-point", "fill"))) == 4
    view.locator("[name=solid]").check()
    assert shown() == set(space["instances"])
    flows = {f"{a},{b}" for group in space["arrows"] if group["kind"] == "flow" for a, b in group["pairs"]}
    assert set(numbers(view, ".polyc-arrows .polyc-flow", "data-pair")) == flows
    outlines = numbers(view, ".polyc-point", "d")
    view.locator(".polyc-scene").drag_to(view.locator(".polyc-scene"), target_position={"x": 150, "y": 150})
    assert numbers(view, ".polyc-point", "d") != outlines
    view.locator("[name=S1]").uncheck()
    assert {name for name, *_ in shown()} == {"S0"}


def test_an_illegal_step_and_hostile_names(page, tmp_path):
    error = refused(lambda: program(quoted, (9,)).schedule().reverse("i"))
    page.goto(polyc.report(perceptron(HOSTILE), tmp_path / "page.html").as_uri())
    assert page.title() == page.locator("h1").text_content() == HOSTILE
    *_, view = in_notebook(page, error)
    assert view.locator(".polyc-broken").count() == 7
    view.locator(".polyc-point").first.hover()
    assert HOSTILE in view.locator(".polyc-details").text_content()


def test_passes_show_before_and_after_and_text_fits_its_boxes(page, tmp_path):
    page.goto(polyc.report(residual_network(blocks=(1,)), tmp_path / "page.html").as_uri())
    page.locator("[name=stage]").select_option("2")
    assert [text[:2] for text in page.locator("figcaption:visible").all_inner_texts()] == ["1.", "2."]
    overflowing = """(frames) => frames.filter((frame) => [...frame.parentNode.querySelectorAll("text")]
        .some((text) => text.getBBox().width > frame.getBBox().width)).length"""
    assert page.locator(".polyc-diagram rect").evaluate_all(overflowing) == 0


def test_without_scripts_the_still_picture_shows(browser):
    page = browser.new_page(java_script_enabled=False)
    page.set_content(time_tiled()._repr_html_())
    assert page.locator("img").bounding_box()["width"] > 500 and not page.locator("body").inner_text().strip()
    page.close()
