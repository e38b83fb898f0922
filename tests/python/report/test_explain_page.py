"""The page of `wavefold explain --html`, in a real browser."""

import shutil
from pathlib import Path

import onnx
import pytest
from playwright.sync_api import sync_playwright

import wavefold
from tools import require_tool
from wavefold.networks import Network

pytestmark = pytest.mark.qualcomm

LONG_NAME = "/decoder/generator/resblocks.11/convs1.2/parametrizations/Conv"
HOSTILE = "</script><img src=x onerror=\"document.title='taken'\">{{ 7 * 7 }}" + "w" * 150


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        choices = ["chromium", "google-chrome", playwright.chromium.executable_path]
        program = next(filter(None, map(shutil.which, choices)), None)
        require_tool(program, "no Chromium; run `playwright install chromium`")
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    for form in ("1xw", "hx1", "1d"):
        network = Network(form, 32, 200)
        model = network.model(network.conv(network.conv("x", 256, 5), 16, 3))
        model.graph.node[0].name = HOSTILE
        model.graph.node[1].name = LONG_NAME
        if form == "1d":
            del model.graph.value_info[:]
            for value in (*model.graph.input, *model.graph.output):
                value.type.tensor_type.shape.dim[2].dim_param = "length"
        onnx.save(model, folder / f"{form}.onnx")
    for page, forms in {"one": ["1xw"], "two": ["1xw", "hx1"], "regions": ["1d"]}.items():
        models = (folder / f"{form}.onnx" for form in forms)
        wavefold.explain(*models, soc="SA8255", html=folder / f"{page}.html")
    return folder


@pytest.fixture
def visit(browser, pages):
    """Open a page offline. Afterwards, it must have made no error and asked for no other file."""
    context = browser.new_context(offline=True)
    faults = []

    def open_page(name, width=1280):
        address = Path(pages, f"{name}.html").as_uri()
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 900})
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda request: request.url == address or faults.append(request.url))
        page.goto(address)
        return page

    yield open_page
    context.close()
    assert faults == []


@pytest.mark.parametrize("name", ["one", "two", "regions"])
@pytest.mark.parametrize("width", [360, 1280])
def test_the_page_fits_and_names_stay_text(visit, name, width):
    page = visit(name, width)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert HOSTILE in page.locator("table .name").all_text_contents()
    assert page.locator("img").count() == 0
    assert page.title().endswith("wavefold explain")


@pytest.mark.parametrize("name", ["one", "two"])
def test_the_cost_column_is_in_view_on_a_laptop(visit, name):
    table = visit(name, 1300).locator("#layers .scrolls")
    assert table.evaluate("box => box.scrollWidth - box.clientWidth") == 0


def test_the_picture_shows_each_sample_and_the_padding(visit):
    page = visit("two")
    assert page.locator("#chosen").text_content() == HOSTILE
    rows, strips = page.locator("#tiles figure").all()
    depth_bar = 1
    assert rows.locator("rect.sample").count() == 200 + depth_bar
    assert rows.locator("rect.padding").count() == 8 * 3 + depth_bar
    samples = strips.locator("rect.sample").count() - depth_bar
    assert strips.locator("rect.padding").count() - depth_bar == 3 * samples > 0


def test_a_bar_chooses_its_layer(visit):
    page = visit("one")
    bars = page.locator(".bars button")
    assert bars.count() == 2
    bars.nth(1).click()
    assert page.locator("#chosen").text_content() == LONG_NAME
    assert "16 of 32 channels used" in page.locator("#tiles svg").text_content()


def test_the_table_sorts_by_value_both_ways(visit):
    page = visit("one")

    def sort_by_dram():
        page.locator("#layers th", has_text="DRAM").click()
        cells = page.locator("#layers tbody td:nth-last-child(2)").all()
        return [int(cell.get_attribute("data-value")) for cell in cells]

    descending = sort_by_dram()
    assert descending == sorted(set(descending), reverse=True)
    assert sort_by_dram() == descending[::-1]
