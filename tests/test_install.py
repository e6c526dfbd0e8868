"""An installed copy, far from the sources. The new environment borrows this one's libraries, which are gigabytes."""

import shutil
import subprocess
import sys
import sysconfig

import pytest

from pipeline.dag import CODE
from tests.support import ROOT, copy_sources, read, squares

pytestmark = pytest.mark.slow


def run(*line, cwd):
    done = subprocess.run(line, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_works_from_any_folder(tmp_path, origin, monkeypatch):
    source, venv, folder = tmp_path / "source", tmp_path / "an env", tmp_path / "my pairs"
    copy_sources(source)
    for name in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    if origin == "wheel":
        run(sys.executable, "-m", "build", "--wheel", cwd=source)
        [target] = source.glob("dist/*.whl")
    else:
        for words in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "all"],
        ):
            run("git", *words, cwd=source)
        target = f"git+{source.as_uri()}"
    run(sys.executable, "-m", "venv", venv, cwd=tmp_path)
    run(venv / "bin/pip", "install", "--no-deps", target, cwd=tmp_path)
    installed = next(venv.glob("lib/*/site-packages"))
    for package in ("pipeline", "r3net", "r3net/tasks", "r3net/model", "r3net/artifacts"):
        assert all((installed / path.relative_to(source)).is_file() for path in (source / package).rglob("*.py"))
    assert not any((installed / name).exists() for name in ("tasks", "model", "artifacts"))
    shutil.rmtree(source)
    (next(venv.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    squares(folder / "data/custom")
    if origin == "wheel":
        monkeypatch.setenv("R3NET_CACHE", str(tmp_path / "a cache"))
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "a hub cache"))
    assert str(venv) in run(venv / "bin/python", "-c", "import pipeline; print(pipeline.__file__)", cwd=folder)
    assert "en_core_web_sm" in run(venv / "bin/r3net", "setup", cwd=folder)
    run(
        venv / "bin/python",
        "-m",
        "luigi",
        "--module",
        "pipeline",
        "RunAll",
        "--dataset",
        "custom",
        "--preset",
        "smoke",
        cwd=folder,
    )
    for stage, manifest in read(folder / "runs/custom/provenance.json")["stages"].items():
        assert manifest["code"] == CODE[stage] != {}
    images = (f"data/custom/test1_{side}.png" for side in "ab")
    said = run(venv / "bin/r3net", "caption", *images, "--model", "runs/custom/model", cwd=folder)
    assert said == read(folder / "runs/custom/captions.json")[1]["caption"] + "\n"
