import csv
import re
import statistics

import numpy as np
import pytest
from scipy import stats

from benchmarks.significance import KINDS, SEEDS, share_called_different
from pipeline.experiment.table import Score, Table
from r3net.registry.names import PAPER_VARIANTS
from r3net.tasks.score.statistics import difference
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
    assert list(rows) == list(PAPER_VARIANTS)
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


def test_a_users_text_stays_text_in_every_format():
    table = Table("T", ["variant"], [r"=1|<b>\x_"], [(["=a"], [Score(1.0)])])
    assert r"| =1\|\<b\>\\x_ |" in table.as_markdown()
    assert r"\textbackslash{}x\_" in table.as_latex()
    assert ",'=1" in table.as_csv()
    assert "\n'=a,1.0," in table.as_csv()


@pytest.mark.parametrize("seeds", SEEDS)
@pytest.mark.parametrize("kind", KINDS)
def test_equal_models_are_called_different_about_one_time_in_twenty(seeds, kind):
    assert 0.03 < share_called_different(seeds, *KINDS[kind], trials=2000) < 0.07


def test_a_real_lead_is_found_and_with_no_pair_effect_the_test_is_students():
    assert share_called_different(3, 3, 0, lead=15, trials=200) > 0.85
    ours, theirs = [1.0, 2, 4], [3.0, 7, 8]
    found, expected = difference(*(np.tile(x, (9, 1)).T for x in (ours, theirs))), stats.ttest_ind(ours, theirs)
    assert (found.p, found.mean + found.margin) == pytest.approx((expected.pvalue, expected.confidence_interval().high))
    assert difference(np.ones((1, 9)), np.zeros((1, 9))) is None


def test_compare_takes_seeds_together_and_shows_validation(learnt, tmp_path, r3net):
    project = learnt.copy(tmp_path)

    def compare(*names, status=0):
        return r3net("compare", *names, "--workdir", project.workdir, status=status)

    for seed in (0, 1):
        project.run(name=f"short{seed}", steps=2, seed=seed)
    project.run(name="again")
    said = compare("short0", project.out("run"), "short1")
    assert re.search(r"^steps +2 +150$", said, re.MULTILINE)
    validation = read(project.out() / "scores.json")["validation"]["CIDEr"]
    assert re.search(rf"validation CIDEr.*\n.* ± .*\n.*run +{validation:.1f} ", said)
    assert re.search(r"short0 and 1 more against \S+run: CIDEr -\d+.*p = ", said)
    assert "of one model" in (said := compare("short0", "short1"))
    assert "against" not in said
    assert "one seed of each" in compare("short0", "run", "again")  # one seed twice is not two
    assert "Did you mean short0?" in compare("run", "shrot0", status=1)
    project.edit_rows(lambda rows: rows["test1"].update(caption="other words"))
    project.run(name="edited")
    assert "do not compare" in compare("run", "edited")
