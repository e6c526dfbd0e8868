"""An installed copy, far from the sources. The new environment borrows this one's libraries, which are gigabytes."""

import shutil
import subprocess
import sys
import sysconfig

import pytest

from tests.support import PACKAGES, ROOT, read, squares

pytestmark = pytest.mark.slow


def run(*line, cwd):
    done = subprocess.run(line, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_works_from_any_folder(tmp_path, origin, monkeypatch):
    source, venv, folder = tmp_path / "source", tmp_path / "an env", tmp_path / "my pairs"
    for package in PACKAGES:
        shutil.copytree(ROOT / package, source / package, ignore=shutil.ignore_patterns("__pycache__"))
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
    images = (f"data/custom/test1_{side}.png" for side in "ab")
    said = run(venv / "bin/r3net", "caption", *images, "--model", "runs/custom/model", cwd=folder)
    assert said == read(folder / "runs/custom/captions.json")[1]["caption"] + "\n"
