import shutil
import socket
import subprocess

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import BIN, read, wait_until

pytestmark = pytest.mark.slow
MARKUP = '<img src=x onerror="document.title=1"></script>&amp;'


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])
        page = browser.new_page()
        page.outside, page.errors = [], []

        def keep_local(route):
            if route.request.url.startswith(("file:", "http://127.0.0.1")):
                route.continue_()
            else:
                page.outside.append(route.request.url)
                route.abort()

        page.route("**/*", keep_local)
        page.on("pageerror", lambda error: page.errors.append(error))
        yield page
        browser.close()


def test_the_report_filters_sorts_and_fits_a_phone(demo, page):
    page.goto((demo.out() / "report.html").as_uri())
    shown = page.locator("article:visible")
    expect(shown).to_have_count(10)
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    page.select_option("#order", label="worst first")
    scores = shown.evaluate_all("cards => cards.map(card => Number(card.dataset.merit))")
    assert scores == sorted(scores)
    assert scores[0] < scores[-1]
    page.select_option("#type", "none")
    expect(shown).to_have_count(5)
    page.uncheck("#maps")
    expect(page.locator(".map:visible")).to_have_count(0)
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert (page.outside, page.errors) == ([], [])


def test_the_report_outlines_regions_and_plots_reliability(marked, page):
    page.goto((marked.out() / "report.html").as_uri())
    boxes = read(marked.out() / "scores.json")["regions"]["boxes"]
    for kind in ("found", "missed", "false"):
        expect(page.locator(f"rect.{kind}")).to_have_count(boxes[kind])
    expect(page.locator("#regions")).to_contain_text("by pixel differencing")
    expect(page.locator("#reliability circle").first).to_be_visible()
    expect(page.locator("#warnings")).to_contain_text("too small")
    assert page.errors == []


def test_ids_types_and_captions_stay_text(project, page):
    project.edit_rows(lambda rows: rows["test1"].update(id=MARKUP, caption=MARKUP, type=MARKUP))
    project.run()
    page.goto((project.out() / "report.html").as_uri())
    page.select_option("#type", MARKUP)
    expect(page.locator("article:visible .id")).to_have_text(MARKUP)
    expect(page.locator("article:visible .references")).to_have_text(MARKUP)
    assert page.locator("img[src=x]").count() == 0


def test_serve_captions_two_dropped_images(learnt, page):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = subprocess.Popen([BIN / "r3net", "serve", "--model", learnt.out() / "model", "--port", str(port)])
    try:

        def listening():
            assert server.poll() is None
            return [tuple(c.laddr) for c in psutil.Process(server.pid).net_connections() if c.status == "LISTEN"]

        wait_until(listening)
        page.goto(f"http://127.0.0.1:{port}")
        assert listening() == [("127.0.0.1", port)]
        assert page.request.get(f"http://127.0.0.1:{port}/config").json()["analytics_enabled"] is False
        for side, name in (("before", "test1_a.png"), ("after", "test1_b.png")):
            page.locator(f"#{side} input[type=file]").set_input_files(learnt.data / name)
        expect(page.locator("#caption").get_by_role("textbox")).to_have_value(
            "a red square has appeared", timeout=60_000
        )
        expect(page.locator("#map-before img")).to_be_visible()
        expect(page.locator("#map-after img")).to_be_visible()
        expect(page.locator("#skeleton")).to_contain_text("square")
    finally:
        server.kill()
        server.wait()
