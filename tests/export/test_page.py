"""The exported page, in a real browser with no network."""

import io
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from ease.export.palette import SURFACES
from ease.io import open_cloud, write_copy
from tests.export.pixels import red_blue_and_painted
from tests.export.surfaces import land
from tests.export.village import ACCENTS, FORMULA, MARKUP, sheet, write_raw, write_segmented

WIDTH, HEIGHT = 810, 560


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("chromium is not on PATH")
    flags = ["--enable-unsafe-swiftshader", "--host-resolver-rules=MAP * ~NOTFOUND"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def show(ease, browser, tmp_path):
    """Export and open a page. Any error or request from it fails the test."""
    page = browser.new_page(offline=True, viewport={"width": WIDTH, "height": HEIGHT})
    trouble = []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda line: line.type == "error" and trouble.append(line.text))
    page.on("request", lambda sent: sent.url.endswith("/out.html") or trouble.append(sent.url))

    def run(cloud, *options):
        ease("export", cloud, "-o", "out.html", *options)
        start = (tmp_path / "out.html").read_bytes()[:500]
        assert b'<meta name="generator" content="ease">' in start
        page.goto((tmp_path / "out.html").as_uri())
        expect(page.locator("#status")).to_be_hidden(timeout=30_000)
        return page

    yield run
    page.close()
    assert not trouble


def view_of(page):
    page.evaluate(
        "async () => { for (const _ of [1, 2, 3]) await new Promise(requestAnimationFrame) }"
    )
    return Image.open(io.BytesIO(page.screenshot(clip=page.locator("#view").bounding_box())))


def test_legend_slider_and_click(show, village_laz):
    page = show(village_laz, "--colour", "class")
    assert page.locator("#legend .name").all_text_contents() == [MARKUP, FORMULA, ACCENTS]
    assert page.locator("#legend output").all_text_contents() == ["2", "1", "1"]

    page.click("#top")
    _, blue, painted = red_blue_and_painted(view_of(page))
    assert blue.sum() / painted.sum() == pytest.approx(60 / 424, abs=0.04)
    rows, columns = np.nonzero(blue)
    left = page.locator("#view").bounding_box()["x"]
    assert columns.mean() < (WIDTH - left) / 3 and rows.mean() > HEIGHT / 2  # the south-west
    page.mouse.click(left + columns.mean(), rows.mean())
    expect(page.locator("#card h2")).to_have_text(FORMULA)
    facts = page.locator("#card dd").all_text_contents()
    assert facts == ["0", "0.90", "10.00 m", "6.00 m", "4.00 m", "1,026"]

    page.locator("#legend input").nth(1).uncheck()
    expect(page.locator("#card")).to_be_hidden()
    page.fill("#score", "0.7")
    expect(page.locator("#legend output")).to_have_text(["1", "1", "0"])
    expect(page.locator("#total")).to_have_text("1")
    _, blue, fewer = red_blue_and_painted(view_of(page))
    assert not blue.any()
    assert fewer.sum() / painted.sum() == pytest.approx(256 / 424, abs=0.06)

    page.get_by_text("Photo").click()
    faded = red_blue_and_painted(view_of(page))[1].sum()
    assert faded > 2 * painted.sum()
    page.click("#all")
    page.fill("#score", "0")
    assert red_blue_and_painted(view_of(page))[1].sum() - faded > 0.25 * painted.sum()
    assert page.title() == "village.laz" and page.locator("img").count() == 0


def test_thinned_edges_can_be_turned(show, tmp_path):
    xyz = sheet(0, 0, 40, 40, 0)
    raw = write_raw(tmp_path / "raw.las", xyz)
    write_copy(open_cloud(raw), tmp_path / "edges.ply", {"edge": np.float32(xyz[:, 0] < 10)})
    page = show("edges.ply", "--max-points", 5000)
    assert page.locator("#summary").inner_text().startswith("25,921 points, thinned to ")
    assert page.locator(".choices span").all_text_contents() == ["Edge", "Photo"]
    before, _, _ = red_blue_and_painted(view_of(page))
    page.mouse.move(400, 280)
    page.mouse.down()
    page.mouse.move(700, 280, steps=2)
    page.mouse.up()
    after, _, _ = red_blue_and_painted(view_of(page))
    assert min(before.sum(), after.sum()) > max(3000, 2 * (before & after).sum())


def test_the_ceiling_is_lifted_until_asked_for(show, tmp_path):
    shell = np.vstack([sheet(0, 0, 5, 4, z, step=0.05) for z in (0, 2.5)])
    table = sheet(2, 1.5, 3, 2.5, 0.7, step=0.05)
    raw = write_raw(tmp_path / "raw.las", np.vstack([shell, table]))
    instance = np.repeat([-1, 0], [len(shell), len(table)])
    page = show(write_segmented(raw, tmp_path / "room.ply", instance))
    page.click("#top")
    assert red_blue_and_painted(view_of(page))[2].sum() > 3000
    page.check("#ceiling")
    assert red_blue_and_painted(view_of(page))[2].sum() < 100


def listed_ids(page):
    return page.locator("#list [role=option] span:nth-child(2)").all_text_contents()


def tab_to(page, selector):
    for _ in range(40):
        page.keyboard.press("Tab")
        if page.locator(f"{selector}:focus").count():
            expect(page.locator(":focus")).to_have_css("outline-style", "solid")
            return
    pytest.fail(f"Tab does not reach {selector}")


def test_the_keyboard_does_all_that_the_mouse_does(show, village_laz):
    page = show(village_laz, "--colour", "class")
    instance = page.locator("#card dd").first
    tab_to(page, "[data-only='1']")
    page.keyboard.press("Enter")
    assert listed_ids(page) == ["3", "4"]
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")  # all classes
    assert listed_ids(page) == ["0", "3", "4", "12"]

    tab_to(page, "#columns button:nth-child(4)")
    page.keyboard.press("Enter")
    assert listed_ids(page) == ["12", "3", "4", "0"]  # tallest first
    page.keyboard.press("Enter")
    assert listed_ids(page) == ["0", "4", "3", "12"]

    _, far, _ = red_blue_and_painted(view_of(page))
    tab_to(page, "#list")
    for key, id in (("ArrowDown", "0"), ("ArrowDown", "4"), ("End", "12"), ("Home", "0")):
        page.keyboard.press(key)
        expect(instance).to_have_text(id)
    page.keyboard.press("Enter")
    page.keyboard.press("Escape")
    expect(page.locator("#card")).to_be_hidden()
    _, near, _ = red_blue_and_painted(view_of(page))
    assert near.sum() > 2 * far.sum()

    tab_to(page, "canvas")
    for key in ("ArrowLeft", "Shift+ArrowLeft", "Minus"):
        before = red_blue_and_painted(view_of(page))[1]
        page.keyboard.press(key)
        assert any(
            (red_blue_and_painted(view_of(page))[1] ^ before).sum() > 0.1 * before.sum()
            for _ in range(10)
        ), key


def test_a_slow_click_on_a_slow_machine_selects_and_a_drag_does_not(show, village_laz):
    page = show(village_laz, "--colour", "class")
    rows, columns = np.nonzero(red_blue_and_painted(view_of(page))[1])
    x, y = page.locator("#view").bounding_box()["x"] + columns.mean(), rows.mean()
    page.context.new_cdp_session(page).send("Emulation.setCPUThrottlingRate", {"rate": 6})
    page.mouse.click(x, y, delay=600)
    expect(page.locator("#card h2")).to_have_text(FORMULA)
    expect(page.locator("#list [aria-selected=true] span").first).to_have_text(FORMULA)

    page.keyboard.press("Escape")
    page.mouse.down()
    page.mouse.move(x + 30, y)
    page.mouse.move(x, y)
    page.mouse.up()
    expect(page.locator("#card")).to_be_hidden()


def test_surfaces_are_in_the_legend_and_not_in_the_list(show, tmp_path):
    page = show(land(tmp_path / "land.ply", noise=2000))
    names = page.locator("#surfaces .name").all_text_contents()
    assert names == ["tree, in no object", "ground", "noise"]
    assert listed_ids(page) == ["0", "1"]
    expect(page.locator("#ceiling")).to_be_hidden()

    def box_colours():
        boxes = page.locator(".class input")
        return boxes.evaluate_all("boxes => boxes.map(box => getComputedStyle(box).accentColor)")

    def sandy():
        red, _, blue = np.moveaxis(np.asarray(view_of(page).convert("RGB"), int), 2, 0)
        return (red - blue > 25).mean()

    assert len(set(box_colours())) == 1  # by instance, a class has no colour
    page.get_by_text("Class", exact=True).first.click()
    assert box_colours()[3] == f"rgb{SURFACES['ground']}"
    assert sandy() > 0.1  # so the noise has not shrunk it
    page.get_by_role("checkbox", name="ground", exact=True).uncheck()
    assert sandy() == 0


def test_small_windows(show, village_laz):
    page = show(village_laz)
    page.locator("#list [role=option]").first.click()
    for width, height in ((390, 700), (700, 390)):
        page.set_viewport_size({"width": width, "height": height})
        page.locator("#panels").evaluate("panels => panels.scrollTop = 0")
        view, card = (page.locator(part).bounding_box() for part in ("#view", "#card"))
        assert min(view["width"], view["height"]) > 300
        assert card["y"] >= view["y"] + view["height"]
        expect(page.locator("#card")).to_be_in_viewport(ratio=1)
        page.locator("#legend").scroll_into_view_if_needed()
        for name in page.locator("#legend .name").all():
            expect(name).to_be_in_viewport()
