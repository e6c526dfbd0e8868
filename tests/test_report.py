import json
import re

import pytest

from r3net.artifacts.pairs import Pair
from r3net.tasks.report.grading import grade
from r3net.tasks.report.pages import with_code
from r3net.tasks.report.published import FULL_SIZES, published_scores
from r3net.tasks.report.terms import terms
from tests.reports import CASES, write_mixed_report

FOUND = {"hits": [True], "missed": []}


def test_published_scores_need_the_full_dataset(demo):
    full = FULL_SIZES["spot_the_diff"]
    settings = {"dataset": "spot_the_diff", "variant": "r3net_ssp", "protocol": ""}
    assert published_scores(settings, full)["all"]["CIDEr"] == 36.6
    assert published_scores(settings, full | {"train": 32}) == {}
    assert published_scores(settings | {"protocol": "multi_change"}, full) == {}
    assert 'class="published"' not in (demo.out() / "report.html").read_text()


@pytest.mark.parametrize(
    ("judged", "caption", "expected"),
    [
        ({"right": True, "wholly_right": True}, "", "right"),
        ({"right": True, "wholly_right": False}, "", "partly right"),
        ({"right": False, "wholly_right": False}, "", "wrong"),
        ({"right": True, "wholly_right": True, "hits": [True], "missed": [[]]}, "", "partly right"),
        ({"detected": False}, "no change", "wrong"),
        ({"detected": None}, "no change", "wrong"),
        ({"changed": False}, "no change", "right"),
        ({"changed": False, "hits": [], "missed": [[]]}, "no change", "partly right"),
        (FOUND, "a car left", "right"),
        (FOUND, "a van left", "regions right"),
        (FOUND | {"words": {"amount": False}}, "three cars left", "partly right"),
        (FOUND | {"words": {"amount": True, "place": False}}, "one car at the top left", "partly right"),
        ({"hits": [True, None], "missed": []}, "a car left", "right"),
        ({"hits": [True, False], "missed": []}, "a car left", "partly right"),
        ({"hits": [False], "missed": [[]]}, "a car left", "wrong"),
        ({}, "a car left", "right"),
        ({}, "a van left", "not judged"),
        ({}, "trees grew", "wrong"),
        (FOUND | {"changed": False, "detected": False}, "a van left", "partly right"),
    ],
)
def test_a_pairs_grade(judged, caption, expected):
    pair = Pair("", "", "", "", ["A car left."])
    assert grade(pair, caption, {"changed": True, "detected": True} | judged).name == expected


def test_a_caption_that_only_lists_the_regions_is_as_right_as_they_are():
    pair, judged = Pair("", "", "", "", [], boxes=[]), {"changed": True, "detected": True} | FOUND
    assert grade(pair, "one change: a spur", judged, tells_regions=True).name == "right"
    assert grade(pair, "a cat appeared", judged).name == "regions right"


def test_the_scorers_findings_give_each_case_its_grade(project):
    page = (write_mixed_report(project) / "report.html").read_text()
    lines = json.loads(re.search(r'id="lines"[^>]*>(.*?)</script>', page)[1])
    assert {line[0]: line[3] for line in lines} == {id: case[-1] for id, case in CASES.items()}


def test_code_in_a_warning_is_marked_and_the_rest_stays_text():
    assert with_code("Run `a <b>` & see.") == "Run <code>a &lt;b&gt;</code> &amp; see."


def test_the_card_of_a_model_trained_on_levir_says_that_it_is_for_academic_use(project):
    card = (write_mixed_report(project, dataset="levir_cc") / "model/README.md").read_text()
    assert "## Terms of use\n\n**For academic use only.**" in card
    assert "| label: pool |" in card


def test_the_card_follows_the_terms_in_the_data_folder(project):
    assert "inherits the terms" in (project.out() / "model/README.md").read_text()
    (project.data / "Licence.txt").write_text("Not for sale.\n\n<b>Ever.</b>")
    assert project.run() == set()
    assert "says:\n\n    Not for sale.\n\n    <b>Ever.</b>\n" in (project.out() / "model/README.md").read_text()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_only_a_readmes_terms_are_carried_over(tmp_path, encoding):
    text = "# Site 4\r\n\r\nThe gate code is 1234.\r\n\r\n## Licence\r\n\r\nAsk Zoë first.\r\n"
    (tmp_path / "README.md").write_bytes(text.encode(encoding))
    (tmp_path / "TERMS.pdf").write_bytes(b"%PDF\0")
    (tmp_path / "license_plate_1.jpg").write_bytes(b"\xff\xd8")
    (tmp_path / "license_plates.txt").write_text("AB 123")
    assert terms("custom", tmp_path)[1] == {
        "README.md": "## Licence\nAsk Zoë first.",
        "TERMS.pdf": "(Not plain text. Read the file itself.)",
    }
