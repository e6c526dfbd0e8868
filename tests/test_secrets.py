"""A password or a signature in a URL is in no output, log, task id or file."""

import pickle

import flask
import pytest
import requests

from pipeline import Experiment, Predict, RunAll
from pipeline.cli import main
from r3net import Captioner, R3NetError
from r3net.artifacts.files import files_in
from r3net.artifacts.urls import SecretUrl, scrubbed
from tests.maps import THINGS, ground, survey, write_sheet  # noqa: F401
from tests.servers import HOST, local_only, luigid, web  # noqa: F401
from tests.support import command, paint
from tests.test_predict_remote import at, cogs  # noqa: F401
from tests.test_users_files import MODEL

# ruff: noqa: F811
URLS = [
    f"https://{HOST}:9/a.tif?X-Amz-Signature=hunter2&X-Amz-Date=1",
    f"https://{HOST}:9/a.tif?id=7&token=hunter2#hunter2",
    f"https://me:hunter2@{HOST}:9/a.tif",
    f"https://me:hunter2/x?@#@{HOST}:9/a.tif",
    f"HTTPS://hunter2@{HOST}:9/a.tif",
]


def leaks(folder):
    return [path for path in files_in(folder) if b"hunter2" in path.read_bytes()]


@pytest.mark.parametrize("url", URLS)
def test_no_form_of_a_task_shows_it(url):
    assert scrubbed(f"See {url}, now.").lower() == f"see https://{HOST}:9/a.tif, now."
    for task in (
        Predict(before=url, after=url, only=[url], pairs=url, model=url),
        RunAll(data_url=url),
        Experiment(grid={"data_url": [url]}),
    ):
        assert "hunter2" not in f"{task!r} {task.task_id} {task.to_str_params()} {vars(task)}"
    assert pickle.loads(pickle.dumps(SecretUrl.of(task := Predict(before=url).before))).secret == url
    assert Predict(before=url + "3").before != task


@pytest.mark.parametrize("url", URLS)
def test_no_refusal_echoes_it(url, survey, tmp_path, capsys):
    for flags in ({"only": url}, {"pairs": url, "before": None, "after": None}, {"model": url}, {"normal": url}):
        assert "hunter2" not in survey.error(**flags)
    paint(picture := tmp_path / "a.png", 0)
    (table := tmp_path / "pairs.csv").write_text(
        f"id,before,after\n{url},{url},a.png\nb,a.png,a.png\nc,a.png,{url},x\n"
    )
    assert "2 of 3 pairs" in survey.error(pairs=table, before=None, after=None)
    assert not leaks(tmp_path / "runs")
    for line in (
        ["caption", url, picture],
        ["caption", "--pairs", url],
        ["caption", "--pairs", table],
        ["caption", picture, picture, "--ignore", url],
        ["timeline", url, "--out", tmp_path / "out"],
        ["score", url, url],
        [url],
    ):
        assert main(list(map(str, line))) == 1
    with pytest.raises(R3NetError) as caught:
        Captioner.load().caption(url, picture)
    assert "hunter2" not in f"{capsys.readouterr()} {caught.value!r}"


def test_a_link_that_is_signed_anew_is_the_same_file_and_another_id_is_not():
    def identity(query):
        return list(SecretUrl.of(f"https://{HOST}/download?{query}").identity())

    assert identity("id=v1.tif&X-Amz-Signature=a&X-Amz-Date=1") == identity("id=v1.tif&X-Amz-Signature=b&X-Amz-Date=2")
    assert identity("sv=1&se=2&sig=a") == identity("sv=1&se=3&sig=b")
    assert (
        len({str(identity(query)) for query in ("id=v1.tif", "id=v2.tif", "token=a", "token=b", "st=1", "st=2")}) == 6
    )


@pytest.mark.slow
def test_files_that_differ_only_by_their_query_have_their_own_results(survey, web):
    """Their size, first bytes and date agree."""
    for version, things in {"v1": [], "v2": [THINGS[2]]}.items():
        write_sheet(survey.folder / version, ground(things=things)[1])
    web.intercept = lambda _: flask.send_from_directory(
        survey.folder, flask.request.args["id"], etag=False, last_modified=1e9
    )
    survey.run(after=web.url("download?id=v1"))
    assert survey.boxes == []
    survey.run(after=web.url("download?id=v2"))
    assert survey.boxes == [THINGS[2]]


@pytest.mark.slow
@pytest.mark.parametrize("is_denied", [False, True])
def test_workers_get_the_secret_and_neither_luigid_nor_a_log_nor_the_disk_does(cogs, web, luigid, is_denied):
    def guard(_):
        is_late = is_denied and any(cogs.folder.glob("runs/cache/predict/*/manifest.json"))
        return flask.Response(status=403) if is_late or flask.request.args.get("signature") != "hunter2" else None

    web.intercept = guard
    flags = {"model": MODEL, "workers": 2, "log_level": "DEBUG", "scheduler_host": HOST, "scheduler_port": luigid}
    done = command("luigi", *cogs.line(**at(web), **flags), cwd=cogs.folder)
    assert done.returncode == is_denied, done.stderr[-800:]
    tasks = requests.get(f"http://{HOST}:{luigid}/api/task_list", timeout=30).text
    assert "PredictShards" in tasks
    assert "hunter2" not in done.stdout + done.stderr + tasks
    assert not leaks(cogs.folder / "runs")
