"""Finds and installs spaCy's English model, without importing spaCy."""

import importlib.util
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from r3net.artifacts.errors import R3NetError
from r3net.artifacts.files import atomically, user_cache

NAME, VERSION = "en_core_web_sm", "3.8.0"
TAGGING_FILES = ("config.cfg", "tok2vec/model", "tagger/model", "tagger/cfg", "attribute_ruler/patterns")
# spaCy's own download needs GitHub. Many clusters reach only a mirror of conda-forge, through one of these.
CONDA_CLIENTS = ("micromamba", "mamba", "conda")


def find_tagger() -> Path | None:
    package = importlib.util.find_spec(NAME)
    homes = [Path(package.origin).parent] if package and package.origin else []
    return next(
        (config.parent for home in [*homes, user_cache()] for config in home.glob(f"{NAME}-*/config.cfg")), None
    )


def _run(*command: str) -> None:
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        said = "\n".join((done.stderr or done.stdout).strip().splitlines()[-5:])
        raise R3NetError(f"Installing {NAME} failed. Check the network, then repeat.\n$ {' '.join(command)}\n{said}")


def install_tagger() -> Path:
    if found := find_tagger():
        return found
    if client := next(filter(None, map(shutil.which, CONDA_CLIENTS)), None):
        user_cache().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=user_cache()) as scratch:
            prefix = Path(scratch, "prefix")
            package = f"spacy-model-{NAME}={VERSION}"
            _run(
                client,
                "create",
                "-y",
                "-p",
                str(prefix),
                "--override-channels",
                "-c",
                "conda-forge",
                "--no-deps",
                package,
            )
            model = next(prefix.rglob(f"{NAME}-{VERSION}/config.cfg")).parent
            with atomically(user_cache() / model.name) as draft:
                shutil.copytree(model, draft)  # since conda's files may be links into its own cache
    else:
        _run(sys.executable, "-m", "spacy", "download", NAME)
        importlib.invalidate_caches()
    if not (found := find_tagger()):
        raise R3NetError(f"{NAME} was installed, but this Python can't see it. Run `python -m spacy download {NAME}`.")
    return found
