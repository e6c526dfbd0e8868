import json
from collections import Counter

import pytest

from r3net.artifacts.errors import R3NetError
from r3net.artifacts.pairs import Pair
from r3net.tasks.ingest.datasets import custom

CLEAN = """before,after,caption,split
img/é.png,b.png,"Красный, 红色; café",train
img/é.png,b.png,two lines,train
c.png,d.png,x,val
"""
EXPECTED = [
    Pair("img/é.png > b.png", "train", "img/é.png", "b.png", ["Красный, 红色; café", "two lines"]),
    Pair("c.png > d.png", "val", "c.png", "d.png", ["x"]),
]


def read(folder, text, name="pairs.csv"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return custom.read(folder)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";").replace("й;", "й,"),
        CLEAN.replace(",", "\t").replace("й\t", "й,"),
        CLEAN.replace("before,after,caption,split", " Before, AFTER ,Caption,Split"),
        "My pairs: before and after,,,\n\n" + CLEAN.replace("\n", "\n,,,\n\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("two lines", '"two\r\nlines"'),
        CLEAN.replace("img/", ".\\img\\", 1),
        CLEAN.replace("train", "Training").replace("val", "Validation"),
    ],
)
def test_a_csv_as_people_save_it(tmp_path, text):
    assert read(tmp_path, text) == EXPECTED


def test_json_lines_give_the_same(tmp_path):
    rows = [
        {"Before": p.before, "after": p.after, "caption": c, "split": p.split} for p in EXPECTED for c in p.captions
    ]
    assert read(tmp_path, "\ufeff" + "\r\n\r\n".join(map(json.dumps, rows)), "Pairs.JSONL") == EXPECTED


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CLEAN.encode("utf-16"), "line 1: not UTF-8"),
        ("before,after,caption\na,b,café".encode("cp1252"), "line 2: not UTF-8"),
        (CLEAN.replace("caption", "text"), "neither captions, masks nor boxes"),
        (CLEAN.replace("before", "old"), "no header"),
        (CLEAN.replace("split", "caption"), 'two "caption" columns'),
        ("before,after,caption\na,b,one, two", "line 2: more cells than the header"),
        ("before,after,caption,\na,b,one, two", "line 2: more cells than the header"),
        ('before,after,caption\na,b,"open\nc,d,e', "line 2: unexpected end of data"),
        (CLEAN.replace(",x,", ",,"), 'line 4: "caption" is empty'),
        (CLEAN.replace("val", "tset"), 'line 4: "tset" is not a split. Did you mean test'),
        (CLEAN.replace("val", ""), "line 4: no split"),
        (
            CLEAN.replace("lines,train", "lines,test"),
            'line 3: the pair from line 2 has the split "train" and here "test"',
        ),
        (CLEAN.replace("c.png", "C:\\photos\\c.png"), "line 4: .* Windows drive"),
        (CLEAN.replace(",x,", f",{'x' * 1001},"), "line 4: a caption has 1,001 characters"),
        (CLEAN + "x" * 2_000_000, "line 5: over 1,000,000 characters"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_what_is_ambiguous_is_named(tmp_path, text, words):
    with pytest.raises(R3NetError, match=words):
        read(tmp_path, text)


def test_added_rows_move_no_pair_and_no_scene_straddles_splits(tmp_path):
    def splits(count):
        rows = "".join(f"{n}.png,{n}{side}.png,x\n" for n in range(count) for side in "ab")
        return [pair.split for pair in read(tmp_path, "before,after,caption\n" + rows)]

    many = splits(2000)
    assert many[:200] == splits(100)
    assert many[::2] == many[1::2]
    assert Counter(many) == pytest.approx({"train": 3200, "val": 400, "test": 400}, abs=80)


def splits_of(folder, rows, header="before,after"):
    text = "\n".join([f"{header},caption", *(",".join(map(str, [*row, "x"])) for row in rows)])
    return {(pair.before, pair.after): pair.split for pair in read(folder, text)}


def test_a_pair_and_its_reverse_stay_together(tmp_path):
    splits = splits_of(tmp_path, [sides for n in range(300) for sides in ((f"{n}a", f"{n}b"), (f"{n}b", f"{n}a"))])
    assert all(split == splits[after, before] for (before, after), split in splits.items())
    assert set(splits.values()) == {"train", "val", "test"}


@pytest.mark.parametrize("groups", [3, 4, 40])
def test_a_group_stays_in_one_split_and_three_are_enough(tmp_path, groups):
    splits = splits_of(tmp_path, [(n, n + groups, n % groups) for n in range(200)], "before,after,Group")
    assert len({(int(before) % groups, split) for (before, _), split in splits.items()}) == groups
    assert set(splits.values()) == {"train", "val", "test"}


@pytest.mark.parametrize("both_ways", [False, True])
def test_one_reference_image_is_an_ordinary_dataset(tmp_path, both_ways):
    rows = [("_golden", f"board{n}") for n in range(500)]
    splits = splits_of(tmp_path, rows + [row[::-1] for row in rows if both_ways])
    assert Counter(splits[row] for row in rows) == pytest.approx({"train": 400, "val": 50, "test": 50}, abs=25)
    assert all(splits.get(row[::-1], splits[row]) == splits[row] for row in rows)


def test_further_caption_columns_and_spellings_of_no_change(tmp_path):
    [pair] = read(tmp_path, "before,after,caption,Caption2,caption_3,type\na,b,one,,three,No-Change")
    assert (pair.captions, pair.unchanged) == (["one", "three"], True)
