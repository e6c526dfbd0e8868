"""The page of `r3net serve`, in real browsers."""

import base64
import io
import json
import re

import numpy as np
import pytest
from PIL import Image

from tests.browser import MARKUP, assert_pictures_show, expect, on
from tests.serving import BRIGHT, FAINT, LEFT, LOW, RIGHT, Reddening, picture, requests_at, serving, serving_here
from tests.support import sides, wait_until, write_raster

pytestmark = pytest.mark.slow
THREE = picture((LEFT, BRIGHT), (RIGHT, BRIGHT), (LOW, FAINT))
DROP = """([files, isFolder]) => {
  const dataTransfer = new DataTransfer();
  const bytes = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  for (const [name, text] of files) dataTransfer.items.add(new File([bytes(text)], name));
  if (isFolder) DataTransferItem.prototype.webkitGetAsEntry = () => ({ isDirectory: true, name: files[0][0] });
  document.body.dispatchEvent(Object.assign(new Event("drop", { bubbles: true, cancelable: true }), { dataTransfer }));
}"""
# Playwright hears of no download in a stock Firefox, so the page's link is read in place of being followed.
CATCH_DOWNLOAD = """() => { window.caught = new Promise((done) => {
  let blob;
  URL.createObjectURL = (made) => { blob = made; return "#"; };
  HTMLAnchorElement.prototype.click = async function () {
    done([this.download, [...new Uint8Array(await blob.arrayBuffer())]]);
  };
}); }"""


@pytest.fixture
def model():
    return Reddening()


@pytest.fixture
def address(model):
    with serving_here(model) as address:
        yield address


@pytest.fixture(scope="module")
def trained(photo):
    with serving("--model", photo.out() / "model") as (address, _):
        yield address


def add(page, **files):
    for side, file in files.items():
        named = {"name": f"{side}.png", "mimeType": "image/png", "buffer": file} if isinstance(file, bytes) else file
        page.set_input_files(f"#{side}-file", named)


def drop(page, files, is_folder=False):
    page.evaluate(DROP, [[(name, base64.b64encode(data).decode()) for name, data in files.items()], is_folder])


def download(page, title):
    button = page.get_by_role("button", name=f"↓ {title}", exact=True)
    if page.context.browser.browser_type.name == "firefox":
        page.evaluate(CATCH_DOWNLOAD)
        button.click()
        name, content = page.evaluate("caught")
        return name, bytes(content)
    with page.expect_download() as started:
        button.click()
    return started.value.suggested_filename, started.value.path().read_bytes()


def rows(page):
    return page.locator("#changes tbody tr")


def outlined(page, side):
    """Each outline's number → its box, in the picture's own pixels."""
    script = """(groups) => groups.map((group) => {
      const { x, y, width, height } = group.getBBox();
      return [group.dataset.number, [x, y, x + width, y + height]];
    })"""
    return {int(number): tuple(map(round, box)) for number, box in page.locator(f"#{side} g").evaluate_all(script)}


def test_the_slider_answers_with_no_request_and_rows_match_outlines(address, model, page):
    page.goto(address)
    add(page, before=picture())
    expect(page.locator("#status")).to_have_text("Now add the after image.")
    add(page, after=THREE)
    expect(page.locator("#sensitivity")).to_have_attribute("data-ready", "true")
    left, right = (page.locator(f"#{side} .stage").bounding_box() for side in ("before", "after"))
    assert left["x"] + left["width"] <= right["x"]
    assert left["y"] == right["y"]
    asked = len(model.batches)
    for stop, count, verdict in (("0", 0, "No change"), ("5", 2, "Changed"), ("8", 3, "Changed")):
        page.fill("#sensitivity", stop)
        assert (rows(page).count(), page.inner_text("#verdict")) == (count, verdict)
    assert len(model.batches) == asked
    for number, box in outlined(page, "after").items():
        expect(rows(page).nth(number - 1)).to_contain_text(f"{box[0]}, {box[1]}")
    rows(page).nth(2).hover()
    expect(page.locator("#after .tag.lit")).to_have_text("3 appeared")
    assert page.locator("#after .tag.lit").bounding_box()["height"] >= 18
    assert Image.open(io.BytesIO(download(page, "Picture")[1])).format == "JPEG"
    name, mask = download(page, "Mask")
    assert (name, np.count_nonzero(Image.open(io.BytesIO(mask)))) == ("before-after-mask.png", 3 * 60 * 60)


def test_names_reach_the_model_and_each_picture_has_its_own_outlines(address, page):
    page.goto(address)
    add(page, before=picture((LEFT, BRIGHT)), after=picture((RIGHT, BRIGHT)))
    expect(rows(page)).to_have_count(2)
    for side, kind in (("before", "gone"), ("after", "appeared")):
        expect(page.locator(f"#{side} g:visible")).to_have_attribute("data-kind", kind)
    page.fill("#names", f"{MARKUP}, mug")
    page.press("#names", "Enter")
    expect(rows(page)).to_have_count(1)
    expect(rows(page)).to_contain_text(f"{MARKUP}moved")
    assert (outlined(page, "before"), outlined(page, "after")) == ({1: LEFT}, {1: RIGHT})
    assert page.locator("img[src=x]").count() == 0
    page.click("#overlay")
    expect(page.locator("#fader")).to_have_text(re.compile(r"before\s+after"))
    for end, colour in (("0", BRIGHT), ("100", (110, 150, 70))):
        page.fill("#fade", end)
        seen = Image.open(io.BytesIO(page.locator("#after .stage").screenshot())).convert("RGB")
        assert np.allclose(seen.getpixel((seen.width * 70 // 400, seen.height * 80 // 300)), colour, atol=12)


def test_a_drawn_zone_is_ignored_until_it_is_taken_away(address, page):
    page.goto(address)
    add(page, before=picture(), after=THREE)
    expect(rows(page)).to_have_count(2)
    page.click("#draw")
    page.locator("#after .stage").evaluate("stage => stage.scrollIntoView({block: 'center'})")
    stage = page.locator("#after .stage").bounding_box()
    page.mouse.move(stage["x"] + stage["width"] / 2, stage["y"] + stage["height"] / 2)
    page.mouse.down()
    page.mouse.move(stage["x"] - 5, stage["y"] - 5)
    page.mouse.up()
    expect(page.locator("#facts")).to_contain_text("75% of the image was compared")
    assert outlined(page, "after") == {1: RIGHT}
    page.click("#draw")
    page.fill("#zoning input", "200, 0, 400, 150")
    page.press("#zoning input", "Enter")
    expect(page.locator("#verdict")).to_have_text("No change where compared")
    page.locator("#zones button").first.click()
    expect(rows(page)).to_contain_text("40, 40")


@on("desktop", "firefox")
def test_dropped_files_go_in_order_and_a_folder_is_told_apart(address, page):
    page.goto(address)
    for first, second in (("before.png", "after.png"), ("site_pre.png", "site_post.png"), ("IMG_9.png", "IMG_10.png")):
        drop(page, {second: THREE, first: picture()})
        expect(page.locator(".name")).to_have_text([first, second])
        expect(page.locator("#caption")).to_contain_text("appeared")
    drop(page, dict.fromkeys("abc", THREE))
    expect(page.locator("#problem")).to_contain_text("That is 3 files")
    drop(page, {"holiday": b""}, is_folder=True)  # no script can make a real one
    expect(page.locator("#problem")).to_contain_text("holiday is a folder")


@on("desktop", "firefox")
def test_work_shows_and_swapping_in_the_middle_loses_nothing(address, model, page):
    page.goto(address)
    add(page, before=picture())
    expect(page.locator("#status")).to_have_text("Now add the after image.")
    model.gate.clear()
    drop_and_swap = (
        f"(x) => {{ ({DROP})(x); const text = byId('status').textContent; byId('swap').click(); return text }}"
    )
    assert page.evaluate(drop_and_swap, [[("new.png", base64.b64encode(THREE).decode())], False]) == "Reading new.png…"
    expect(page.locator("#status")).to_have_text("Comparing…")
    expect(page.locator("progress")).to_be_visible()
    expect(page.locator(".name")).to_have_text(["new.png", "before.png"])
    for _ in range(4):
        page.click("#swap")
    wait_until(lambda: requests_at(address) == 2)  # the first, which is in the model, and the last
    model.gate.set()
    expect(page.locator("#caption")).to_contain_text("gone")
    expect(page.locator("progress")).to_be_hidden()


@on("desktop")
def test_a_bad_file_gets_a_sentence_and_loses_nothing(address, page):
    page.goto(address)
    add(page, before=picture(), after=THREE)
    for name, content, cure in (("<b>.txt", b"notes", "convert it"), ("cut.png", THREE[:99], "fetch it")):
        expect(page.locator("#caption")).to_be_visible()
        add(page, after={"name": name, "mimeType": "text/plain", "buffer": content})
        expect(page.locator("#problem")).to_have_text(re.compile(rf"^{name}: .*{cure}.* is still after\.png\.$"))
        expect(page.locator("#caption")).to_be_visible()
        assert_pictures_show(page, ".stage img:not(.shade)")


@on("desktop")
def test_a_probability_that_disagrees_is_explained_and_a_huge_scene_asks_stop_by_stop(
    address, model, page, monkeypatch
):
    monkeypatch.setattr("pipeline.pages.app.SWEPT_PIXELS", 1000)
    model.probability = 0.55
    page.goto(address)
    add(page, before=picture(), after=picture((LOW, FAINT)))
    expect(page.locator("#verdict")).to_have_text("No change, but unsure")
    expect(page.locator("#facts")).to_contain_text("A higher sensitivity")
    page.fill("#sensitivity", "8")
    expect(page.locator("#verdict")).to_have_text("Changed")
    assert len(model.batches) == 2


@on("desktop", "firefox")
def test_rasters_show_their_warnings_and_offer_map_files(address, page, tmp_path):
    page.goto(address)
    values = np.asarray(Image.open(io.BytesIO(THREE))).transpose(2, 0, 1).copy()
    values[:, 270:] = 0
    add(page, before=picture(), after=write_raster(tmp_path / "after.tif", values, nodata=0))
    expect(page.locator("#warnings")).to_contain_text("Only one of the two images has a georeference")
    expect(page.locator("#warnings")).to_contain_text("10% of the after image was not compared")
    assert_pictures_show(page, "#after img")
    assert json.loads(download(page, "GeoJSON")[1])["features"][0]["properties"]["area_m2"] == pytest.approx(900, 0.01)
    assert download(page, "Mask as GeoTIFF")[1].startswith(b"II")
    assert json.loads(download(page, "JSON")[1])["settings"]["sensitivity"] == 0.5
    expect(page.locator("#facts")).to_contain_text(re.compile(r"Changed area: [\d,]+ m²"))
    width = page.locator("#after .stage").bounding_box()["width"]
    page.click("#zoom")
    assert page.locator("#after .stage").bounding_box()["width"] == pytest.approx(2 * width, rel=0.05)


@on("phone")
def test_with_normal_images_it_asks_for_one_image(page):
    with serving_here(Reddening(needs_before=False)) as address:
        page.goto(address)
        expect(page.locator("input[type=file]")).to_have_count(1)
        drop(page, {"part.png": THREE})
        expect(rows(page)).to_have_count(2)
        for hidden in ("#swap", "#before"):
            expect(page.locator(hidden)).to_be_hidden()


@on("desktop")
def test_a_trained_model_shows_its_own_examples_and_warns_of_strange_images(photo, trained, page, tmp_path):
    page.goto(trained)
    expect(page.locator("#about")).to_contain_text("trained on a custom set")
    add(page, **dict(zip(("before", "after"), sides(photo, "test1"), strict=True)))
    expect(page.locator("#caption")).to_contain_text("square has appeared")
    expect(page.locator("#warnings")).to_be_hidden()
    page.click("#copy")
    expect(page.locator("#copy")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == page.inner_text("#caption")
    regions = json.loads(download(page, "JSON")[1])["regions"]
    assert np.count_nonzero(Image.open(io.BytesIO(download(page, "Mask")[1]))) == sum(one["area"] for one in regions)
    page.get_by_label("Example 3").click()
    expect(page.locator("#caption")).to_have_text("nothing has changed")
    expect(page.locator("#changes")).to_be_hidden()
    Image.effect_mandelbrot((64, 48), (-2, -1, 1, 1), 50).save(tmp_path / "strange.png")
    add(page, after=tmp_path / "strange.png")
    expect(page.locator("#warnings")).to_contain_text("unlike those that the model was trained on")


@on("desktop")
def test_it_runs_with_no_model(page):
    with serving() as (address, _):
        page.goto(address)
        expect(page.locator("#about")).to_contain_text("general model")
        page.get_by_label("Example 1").click()
        expect(page.locator("#changes")).to_contain_text("ball", timeout=180_000)
