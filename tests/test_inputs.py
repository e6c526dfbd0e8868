"""Images, lists and names as people have them."""

import io
import json
import random
import shutil
import tarfile
import unicodedata

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image

from pipeline.cli import main
from r3net import Captioner, R3NetError
from r3net.io.files.tables import read_rows_or_errors
from r3net.io.pictures.images import load_image
from r3net.io.scene import Scene
from r3net.tasks.ingest.datasets import custom
from tests.support import edit_json, read, shared, sides, write_raster

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 3), dtype=np.uint8)


def encoded(kind, **options):
    Image.fromarray(PIXELS).save(file := io.BytesIO(), kind, **options)
    return file


def seen(source):
    with Scene(source, source) as scene:
        return np.asarray(scene.whole().after)


FORMS = {
    "bytes": encoded("png").getvalue(),
    "a file object at its end": encoded("png"),
    "a TIFF's bytes": bytearray(encoded("tiff").getvalue()),
    "an array": PIXELS,
    "channels first": PIXELS.transpose(2, 0, 1),
    "opaque RGBA": np.dstack([PIXELS, np.full((6, 8), 255, np.uint8)]),
    "floats to 1": PIXELS / 255,
    "floats to 255": PIXELS.astype(np.float32),
    "long integers": PIXELS.astype(np.int64),
    "16 bits": PIXELS.astype(np.uint16) * 257,
    "a tensor": torch.from_numpy(PIXELS).permute(2, 0, 1),
    "a batch of one with a gradient": (torch.from_numpy(PIXELS).permute(2, 0, 1)[None] / 255).requires_grad_(),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_picture(form):
    assert np.array_equal(seen(FORMS[form]), PIXELS)


def test_a_raster_in_memory_keeps_its_place(tmp_path):
    content = write_raster(tmp_path / "a.tif", PIXELS.transpose(2, 0, 1)).read_bytes()
    with Scene(content, io.BytesIO(content)) as scene:
        assert scene.map.crs.to_epsg() == 32633


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (bytes(20_000), "the 20,000 bytes: not an image"),
        (b"II*\0" + bytes(50), "damaged, or cut short"),
        (np.zeros((2, 3, 8, 8)), "(2, 3, 8, 8)"),
        (np.zeros((0, 8)), "is no image"),
        (np.array([["a"]]), "is no image"),
        (io.StringIO("text"), '"rb"'),
        (None, "NoneType is no image"),
        ("\x1b[2J" + "x" * 5000, "\\x1b[2J"),
    ],
    ids=range(8),
)
def test_what_is_no_image_gets_a_short_message(source, words):
    with pytest.raises(R3NetError) as caught:
        seen(source)
    assert words in str(caught.value)
    assert len(str(caught.value)) < 500


def test_heic_and_avif():
    folder = shared("odd_inputs")
    plain = load_image(folder / "plain.after.png")
    plain.save(avif := io.BytesIO(), "avif", quality=90)
    for source in (folder / "heic.after.heic", avif):
        assert np.abs(np.asarray(load_image(source), int) - plain).mean() < 5


@pytest.mark.slow
def test_a_phones_largest_photo_is_taken_upright(marked, tmp_path):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (9248, 6936), "grey").save(photo := tmp_path / "photo.jpg", exif=tags)
    assert Captioner.load(marked.out() / "model", tile=4000).caption(photo, photo).mask.shape == (9248, 6936)


def test_captions_before_a_bad_pair_or_a_failing_source_are_not_lost(finished):
    captioner, good = Captioner.load(finished.out() / "model"), sides(finished, "test1")

    def failing():
        for _ in range(2):
            with good[0].open("rb") as before, good[1].open("rb") as after:
                yield before, after
        raise KeyError("theirs")

    for pairs, kind in (([good, good, (good[0], "absent.png"), good], R3NetError), (failing(), KeyError)):
        said = captioner.caption_pairs(pairs)
        assert next(said).text == next(said).text == captioner.caption(*good).text
        with pytest.raises(kind):
            next(said)


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("list.csv", ["before,after", "{0},{1}", "{0},", "{0},{1},more", "\x1b[2J\x9b.png,{1}", "{1},{0}"]),
        (
            "list.jsonl",
            ['{{"before":"{0}","after":"{1}"}}', "{{}}", "{{oops", "[]", '{{"before":"{1}","after":"{0}"}}'],
        ),
    ],
)
def test_a_bad_row_costs_only_itself(finished, tmp_path, capsys, name, lines):
    (tmp_path / name).write_text("\n".join(lines).format(*sides(finished, "test1")))
    assert main(["caption", "--pairs", str(tmp_path / name), "--model", str(finished.out() / "model")]) == 1
    out, err = capsys.readouterr()
    assert ["error" in json.loads(line) for line in out.splitlines()] == [False, True, True, True, False]
    assert "3 of 5 rows" in err
    assert (out + err).replace("\n", "").isprintable()


def test_names_are_found_in_another_case_or_unicode_form_and_at_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "Old").mkdir()
    names = [f"Old/{unicodedata.normalize('NFD', 'Café.JPG')}", "new.png", "a.png", "A.png"]
    for name in names:
        (tmp_path / name).touch()
    (tmp_path / "list.csv").write_text("before,after\nold/café.jpg,~/NEW.png\na.png,a.PNG\n", "utf-8")
    (_, row, _), (_, _, fault) = read_rows_or_errors(tmp_path / "list.csv", *[("before", "after")] * 2, ())
    assert row == {"before": names[0], "after": str(tmp_path / "new.png")}
    assert "line 3: a.PNG could mean A.png or a.png" in str(fault)


@pytest.mark.parametrize("kind", ["No-Change", "nochange", "NO_CHANGE", "no changes", "not changed", "None"])
def test_further_captions_and_the_spellings_of_no_change(tmp_path, kind):
    (tmp_path / "pairs.csv").write_text(
        f"before,after,caption,Caption 2,caption_3,caption.1,type\na,b,w,x,y,z,{kind}\n"
    )
    [pair] = custom.read(tmp_path)
    assert (pair.captions, pair.unchanged) == (list("wxyz"), True)


def test_a_table_with_only_a_header_is_refused(tmp_path, r3net):
    (tmp_path / "pairs.csv").write_text("before,after,caption\n")
    assert "lists no pair" in r3net("caption", "--pairs", tmp_path / "pairs.csv", status=1)
    assert "lists no pair" in r3net("status", "--dataset", "custom", "--data-dir", tmp_path, status=1)


def saved_somehow(rng, path, header, rows):
    """As some spreadsheet or person would."""
    delimiter, order = rng.choice(",;\t|"), rng.sample(range(len(header)), len(header))

    def line(cells):
        is_quoted = rng.random() < 0.3
        cells = [cells[place] for place in order] + [""] * padding
        return delimiter.join(
            '"' + cell.replace('"', '""') + '"' if is_quoted or set(cell) & {delimiter, '"'} else cell for cell in cells
        )

    padding, case = rng.randrange(3), rng.choice([str, str.upper, str.title])
    lines = [rng.choice(["", "My pairs", f"sep={delimiter}"]) for _ in range(rng.randrange(3))]
    lines.append(line([case(name) for name in header]))
    for row in rows:
        lines += [line(row), *rng.choices(["", delimiter * (len(header) - 1)], k=rng.randrange(2))]
    path.write_bytes(rng.choice(["\n", "\r\n", "\r"]).join(lines).encode(rng.choice(["utf-8", "utf-8-sig"])))


@pytest.mark.parametrize("seed", range(40))
def test_tables_read_the_same_however_they_are_saved(tmp_path, seed):
    rng = random.Random(seed)

    def text():
        return " ".join(rng.choices(["red", 'a "box"', "x,y", "é;ü", "家", "a|b", "=1+1"], k=3))

    pairs = [[f"p{n}", f"old/{n} é.png", f"new/{n},1.png", text(), "train"] for n in range(5)]
    boxes = [[f"p{n}", "1", rng.choice(["2.5", "2,5"]), "30", "40", text()] for n in range(5)]
    saved_somehow(rng, tmp_path / "pairs.csv", ["id", "before", "after", "caption", "split"], pairs)
    saved_somehow(rng, tmp_path / "boxes.csv", ["id", "left", "top", "right", "bottom", "label"], boxes)
    found = custom.read(tmp_path)
    assert [[one.id, one.before, one.after, *one.captions, one.split] for one in found] == pairs
    assert [one.boxes for one in found] == [[(1, 2.5, 30, 40, box[5])] for box in boxes]
    listed = read_rows_or_errors(tmp_path / "pairs.csv", *[("before", "after")] * 2, ("id",))
    assert [[row["id"], row["before"], row["after"]] for _, row, _ in listed] == [pair[:3] for pair in pairs]


@pytest.mark.parametrize("name", ["pairs.csv", "boxes.csv"])
def test_a_mangled_table_is_read_or_refused_in_a_few_printable_lines(tmp_path, name):
    rng, refusals = random.Random(0), []
    clean = {"pairs.csv": b"id,before,after,split\np,a,b,val\n", "boxes.csv": b"id,left,top,right,bottom\np,1,2,3,4\n"}
    for _ in range(300):
        content = bytearray(clean[name])
        for place in rng.sample(range(len(content)), 2):
            content[place : place + 1] = rng.choice(
                [b"", b'"', b",", b"\n", b"\0", b"\xff", b"\x1b", b"9" * 5000, b"~"]
            )
        for file, text in (clean | {name: content}).items():
            (tmp_path / file).write_bytes(text)
        try:
            custom.read(tmp_path)
        except R3NetError as error:
            refusals.append(str(error))
    assert len(refusals) > 100
    assert all(str(tmp_path) in text and text.isprintable() and len(text) < 1300 for text in refusals)


@pytest.mark.parametrize(
    ("file", "change"),
    [
        ("vocabulary.json", lambda words: words["words"].reverse()),
        ("vocabulary.json", lambda words: words["skeleton"].pop()),
        ("config.json", lambda config: config["model"]["options"].update(width="wide")),
        ("config.json", lambda config: config["model"]["options"].update(width=10**9)),
        ("config.json", lambda config: config["model"]["options"].update(heads=0)),
        ("config.json", lambda config: config["model"].update(rows=3)),
        ("config.json", lambda config: config["model"].pop("channels")),
        ("config.json", lambda config: config["backbone"].update(backbone=None)),
        ("config.json", lambda config: config["backbone"].update(image_size=64)),
        ("config.json", lambda config: config["backbone"].pop("weights")),
        ("config.json", lambda config: config.update(max_words=None)),
        ("config.json", lambda config: config.update(backbone=[])),
        ("settings.json", lambda settings: settings.update(settings=3)),
    ],
    ids=range(13),
)
def test_an_edited_model_folder_is_refused(finished, tmp_path, r3net, file, change):
    edit_json(shutil.copytree(finished.out() / "model", tmp_path / "model") / file, change)
    assert "again" in r3net("caption", *sides(finished, "test1"), "--model", tmp_path / "model", status=1)


def test_absurd_sizes_and_unwritable_outputs_name_their_own_cure(finished, tmp_path, r3net):
    assert "--width must be from 1 to 8,192" in r3net("status", "--dataset", "demo", "--width", 1000000, status=1)
    assert len(r3net("status", "--dataset", "demo", "--seed", "9" * 5000, status=1)) < 400
    (tmp_path / "file").touch()
    line = ["caption", *sides(finished, "test1"), "--model", finished.out() / "model"]
    assert "Choose another place" in r3net(*line, "--figure", tmp_path / "file/figure.png", status=1)
    tarfile.open(tmp_path / "old.pth", "w").close()
    assert "tar archive" in finished.error(weights=tmp_path / "old.pth", workdir=tmp_path)


SAID = ["a red house was built", "two trees are gone", "the van has left"]
COCO = [{"image_id": n, "caption": text} for n, text in enumerate(SAID)]
KARPATHY = [{"imgid": n, "cocoid": 7 + n, "sentences": [{"raw": text}]} for n, text in enumerate(SAID)]


@pytest.mark.parametrize(
    ("predictions", "references"),
    [
        (json.dumps(COCO), {"images": KARPATHY}),
        (json.dumps([row | {"image_id": row["image_id"] + 7} for row in COCO]), {"images": KARPATHY}),
        ("\ufeff" + "\r\n".join(map(json.dumps, COCO)) + "\n\n", {"annotations": COCO}),
        (json.dumps([row | {"image_id": float(row["image_id"])} for row in COCO]), COCO),
        (json.dumps(COCO), [{"image_id": n, "captions": [text, text]} for n, text in enumerate(SAID)]),
        (json.dumps(COCO), [{"image_id": n, "caption": [text]} for n, text in enumerate(SAID)]),
    ],
    ids=range(6),
)
def test_the_fields_formats_are_scored_alike(tmp_path, r3net, predictions, references):
    (tmp_path / "said.json").write_text(predictions, "utf-8")
    (tmp_path / "true.json").write_text(json.dumps(references))
    scores = json.loads(r3net("score", tmp_path / "said.json", tmp_path / "true.json", "--metrics", "cider", "--json"))
    assert (scores["pairs"], scores["CIDEr"]) == (3, pytest.approx(1000))


def test_one_pair_warns_of_cider_and_a_huge_id_is_refused(tmp_path, capsys, r3net, finished):
    (file := tmp_path / "one.json").write_text(json.dumps(COCO[:1]))
    assert main(["score", str(file), str(file), "--metrics", "cider"]) == 0
    out, err = capsys.readouterr()
    assert "CIDEr is 0 whatever" in err
    assert "METEOR 1.5" in out
    assert "METEOR 1.5" in read(finished.out() / "scores.json")["scale"]
    file.write_text(f'[{{"image_id": {"9" * 5000}, "caption": "a"}}]')
    assert "thousands of digits" in r3net("score", file, file, status=1)
