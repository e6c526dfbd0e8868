"""The report, opened from the disk."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.browser import MARKUP, assert_pictures_show, expect, on
from tests.reports import CASES, write_large_report, write_mixed_report
from tests.support import read

pytestmark = pytest.mark.slow


def open_report(page, folder):
    page.goto((folder / "report.html").as_uri())
    expect(page.locator("article").first).to_be_visible()


@on("desktop")
def test_the_report_opens_with_a_verdict_and_leads_to_the_wrong_pairs(demo, page):
    open_report(page, demo.out())
    expect(page.locator("#verdict h2")).to_be_in_viewport()
    expect(page.locator("#verdict")).to_contain_text("better than looking at nothing")
    expect(page.locator("#verdict")).to_contain_text("Where it fails")
    judged = read(demo.out() / "pair_scores.json")["pairs"]
    wrong = [id for id, one in judged.items() if not one.get("right", True) or not one["detected"]]
    page.get_by_role("link", name=f"{len(wrong)} wrong").click()
    expect(page.locator("article .id")).to_have_text(wrong[: page.locator("article").count()])
    expect(page.locator("article").first).to_be_in_viewport()
    assert_pictures_show(page, "article img:not(.map)")


def test_the_report_is_easy_to_read_and_to_get_around(demo, page):
    open_report(page, demo.out())
    assert page.evaluate("document.documentElement.scrollHeight") < 11_000
    sizes = "[...document.querySelectorAll('td, th, p, li, span')].map(x => parseFloat(getComputedStyle(x).fontSize))"
    assert min(page.evaluate(sizes)) >= 13
    assert "`" not in page.inner_text("body")
    for name in ("Repeat", "Training", "Scores", "Pairs"):
        (link := page.locator("nav").get_by_text(name)).click()
        expect(page.locator(link.get_attribute("href"))).to_be_in_viewport()
    expect(page.locator("#training + .curves .x").first.locator("span")).to_have_text(["0", "10", "20", "30", "40"])
    assert page.locator("#training + .curves .y").first.locator("span").count() > 2
    page.evaluate("scrollBy(0, 900)")
    page.locator("#order").evaluate(
        "list => { list.value = 1; list.dispatchEvent(new Event('input', {bubbles: true})) }"
    )
    expect(page.locator("article").first).to_be_in_viewport()
    expect(page.locator("article .grade").first).to_have_text("wrong")
    page.select_option("#type", "none")
    expect(page.locator("article")).to_have_count(5)
    page.uncheck("#controls [name=maps]")
    expect(page.locator(".map:visible")).to_have_count(0)


@on("desktop")
def test_its_command_repeats_the_run_and_a_group_without_cider_says_why(project, page):
    project.run(precision="auto")
    open_report(page, project.out())
    precision = read(project.out() / "provenance.json")["stages"]["train"]["notes"]["precision"]
    for text in (f"in {precision}", "cpu (", torch.__version__.partition("+")[0]):
        expect(page.locator("#repeat")).to_contain_text(text)
    programs = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    subprocess.run(page.inner_text("#repeat pre"), shell=True, check=True, cwd="/", env=os.environ | programs)
    assert project.ran() == set()
    expect(page.locator("#scores tr", has_text="unchanged")).to_contain_text("none")
    expect(page.get_by_text("There is no CIDEr for a group")).to_be_visible()
    page.select_option("#type", "none")
    expect(page.locator("article")).not_to_contain_text("CIDEr")


@on("desktop")
def test_the_report_outlines_regions_and_plots_reliability(marked, page):
    open_report(page, marked.out())
    boxes = read(marked.out() / "scores.json")["regions"]["boxes"]
    for kind in ("found", "missed", "false"):
        expect(page.locator(f"rect.{kind}")).to_have_count(boxes[kind])
    expect(page.locator("#regions")).to_contain_text("by pixel differencing")
    expect(page.locator("#reliability circle").first).to_be_visible()
    expect(page.locator("#warnings")).to_contain_text("too small")


@on("desktop")
def test_the_report_helps_to_choose_a_sensitivity(marked, page):
    open_report(page, marked.out())
    scores = read(marked.out() / "scores.json")
    expect(page.locator("#auroc b")).to_have_text(f"{scores['detection']['AUROC']:.1f}")
    expect(page.locator("#misses b")).to_have_text("{misses} of {changed}".format(**scores["detection"]))
    (chart := page.locator(".sweep[data-kind=boxes]")).locator("summary").click()
    recalls = [row["boxes"]["recall"] for row in scores["sensitivity"]]
    expect(chart.locator("td:nth-child(3)")).to_have_text([f"{recall:.1f}" for recall in recalls])
    heights = [float(point.split(",")[1]) for point in chart.locator("polyline.recall").get_attribute("points").split()]
    assert heights == pytest.approx([100 - recall for recall in recalls], abs=0.1)
    expect(page.locator("#regions")).to_contain_text("label: blue")


@pytest.fixture(scope="module")
def mixed(finished, tmp_path_factory):
    return write_mixed_report(finished.copy(tmp_path_factory.mktemp("mixed")))


def card(page, id):
    return page.locator("#gallery article").nth(list(CASES).index(id))


def test_a_poor_report_says_so_and_its_cards_explain_themselves(mixed, page):
    open_report(page, mixed)
    expect(page.locator("#verdict")).to_have_class("poor")
    expect(page.locator("#verdict")).to_contain_text("It does worst on the type “dug”")
    expect(page.locator("#warnings code")).to_have_text(["group"])
    assert "<code>" not in page.inner_text("body")
    assert page.locator(".wide").first.evaluate("table => table.scrollWidth <= table.clientWidth")
    expect(card(page, "half").locator(".label")).to_have_text(["Before", "After", "The model says", "References"])
    expect(card(page, "half").locator(".key i")).to_have_text(["1 found", "1 missed"])
    expect(card(page, "three").locator(".reason")).to_contain_text("wrong number")
    expect(card(page, "alarm").locator(".cautions")).to_contain_text("were guessed")
    expect(page.locator(".bars:visible")).to_have_count(1)
    page.check("#controls [name=maps]")
    expect(card(page, "overlooked").locator(".map:visible")).to_have_count(2)
    expect(card(page, "overlooked").locator(".about-maps")).to_contain_text("reported no change")
    for query, ids in (("red", ["exact"]), ("appear", ["three", "half"]), ("mislab", ["mislabelled"]), ("(", [])):
        page.fill("#search", query)
        expect(page.locator("article .id")).to_have_text(ids)


def test_a_picture_is_enlarged_and_its_outlines_come_off(mixed, page):
    open_report(page, mixed)
    small = (picture := card(page, "half").locator(".picture").last).bounding_box()["width"]
    picture.click()
    expect(large := page.locator("dialog img[alt=After]")).to_have_js_property("naturalWidth", 480)
    assert large.bounding_box()["width"] > 1.8 * small
    expect(page.locator("dialog .tag")).to_have_text(["pool", "building"])
    page.uncheck("dialog [name=outlines]")
    expect(page.locator(".regions:visible, .tag:visible")).to_have_count(0)
    page.keyboard.press("Escape")
    expect(picture).to_be_focused()


@on("desktop")
def test_ids_types_and_captions_stay_text(project, page):
    project.edit_rows(lambda rows: rows["test1"].update(id=MARKUP, caption=MARKUP, type=MARKUP))
    project.run(name="<b>&'")
    open_report(page, project.out("<b>&'"))
    page.select_option("#type", MARKUP)
    expect(page.locator("article .id")).to_have_text(MARKUP)
    expect(page.locator("article .references")).to_have_text(MARKUP)
    expect(page.locator("#repeat pre")).to_contain_text("<b>&")
    assert page.locator("img[src=x]").count() == 0


@pytest.fixture(scope="module")
def large(finished, tmp_path_factory):
    return write_large_report(finished.copy(tmp_path_factory.mktemp("large")))


def test_any_of_eight_thousand_pairs_can_be_reached(large, page, tmp_path):
    assert (large / "report.html").stat().st_size < 10_000_000
    open_report(page, large)
    expect(page.locator("tr.published").first).to_contain_text("123.0")
    expect(page.locator("#shown")).to_contain_text("of 7,970")
    assert page.locator("article").count() <= 24
    for query, first in (("test79", "test79"), ("ZEBRA word", "test7969")):
        page.fill("#search", query)
        expect(page.locator("article .id").first).to_have_text(first)
    expect(page.locator("article img").first).to_have_attribute("src", re.compile("^data:"))
    assert_pictures_show(page, "article img:not(.map)")
    page.fill("#search", "")
    page.select_option("#grade", "partly right")
    page.locator("#below button").last.press("Enter")
    expect(page.locator("#next")).to_be_focused()
    expect(page.locator("#next")).to_be_in_viewport()
    expect(page.locator("article .grade").first).to_have_text("partly right")
    expect(page.locator("article").first).to_be_in_viewport()
    size = page.locator("article").count()
    page.set_viewport_size({"width": 740, "height": 360})  # a phone, turned
    page.keyboard.press("Enter")
    expect(page.locator("#shown")).to_contain_text(f"Pairs {2 * size + 1} to {3 * size} of")

    shutil.copy(large / "report.html", tmp_path)  # as when it is sent alone
    open_report(page, tmp_path)
    page.fill("#search", "zebra")
    expect(page.locator("article")).to_contain_text("Keep that beside this file")
