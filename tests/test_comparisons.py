import csv
import re
import statistics

import pytest

from pipeline.ablation_tables import Table, as_latex, as_markdown, write_csv
from r3net.model.settings import PAPER_VARIANTS
from tests.support import read


@pytest.mark.slow
def test_the_ablation_shares_features_and_writes_three_formats(demo, tmp_path):
    project = demo.copy(tmp_path)
    shards = project.shards()
    project.run("Ablation", seeds=2, steps=10, learning_rate=0.02)
    assert project.shards() == shards

    folder = project.workdir / "run-ablation"
    with (folder / "table1.csv").open() as file:
        rows = {row["variant"]: row for row in csv.DictReader(file)}
    assert tuple(rows) == PAPER_VARIANTS
    values = [read(project.out(f"run-rrm-seed{seed}") / "scores.json")["all"]["ROUGE-L"] for seed in (0, 1)]
    mean, spread = statistics.mean(values), statistics.stdev(values)
    assert spread > 0
    assert (float(rows["rrm"]["ROUGE-L mean"]), float(rows["rrm"]["ROUGE-L sd"])) == pytest.approx((mean, spread))
    markdown = (folder / "tables.md").read_text()
    assert f"{mean:.1f} ± {spread:.1f}" in markdown
    assert re.findall(r"## Table (\d)", markdown) == ["1", "2", "5"]
    assert "| color | material | add | drop | move |" in markdown
    assert rf"{mean:.1f} $\pm$ {spread:.1f}" in (folder / "tables.tex").read_text()

    project.run("Ablation", seeds=2, steps=10, learning_rate=0.02)
    assert len(list(project.workdir.glob("cache/train/*"))) == 1 + 8
    assert project.ran("run-rrm-seed1") == set()


def test_a_users_type_stays_text_in_every_format(tmp_path):
    table = Table("t", "T", ["variant"], [r"=1|<b>\x_"], [(["a"], [(1.0, None)])])
    assert r"| =1\|\<b\>\\x_ |" in as_markdown(table)
    assert r"\textbackslash{}x\_" in as_latex(table, "")
    write_csv(tmp_path / "t.csv", table)
    assert ",'=1" in (tmp_path / "t.csv").read_text()


def test_compare_shows_settings_scores_and_a_paired_verdict(learnt, tmp_path, r3net):
    project = learnt.copy(tmp_path)
    project.run(name="short", steps=2)
    project.run(name="beam", beam_size=2)
    said = r3net("compare", "run", "short", project.out("beam"), "--workdir", project.workdir)
    assert re.search(r"^steps +150 +2 +150$", said, re.MULTILINE)
    assert "seed " not in said
    assert re.search(r"short against run: CIDEr -\d+.*survives", said)
    assert re.search(r"beam against run: CIDEr \+0.0.*does not survive", said)
    assert "Did you mean short?" in r3net("compare", "run", "shrot", "--workdir", project.workdir, status=1)

    project.edit_rows(lambda rows: rows["test1"].update(caption="other words"))
    project.run(name="edited")
    assert "do not compare" in r3net("compare", "run", "edited", "--workdir", project.workdir)
