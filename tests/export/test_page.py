"""The exported page, in a real browser with no network."""

import io
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from ease.io import open_cloud, write_copy
from tests.export.pixels import red_blue_and_painted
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
    assert red_blue_and_painted(view_of(page))[1].sum() > 2 * painted.sum()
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
