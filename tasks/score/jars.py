"""The Java programs behind METEOR and SPICE: where they are, whether they can run, and how SPICE's are fetched."""

import importlib.util
import os
import shutil
import sys
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

from r3net.artifacts.errors import R3NetError
from r3net.artifacts.files import user_cache
from r3net.runtime.downloads import cause_of, retried
from r3net.tasks.score.jvm import Jvm
from r3net.tasks.score.settings import COLUMNS, METRICS

MAVEN_CENTRAL = "https://repo.maven.apache.org/maven2"
# Nashorn, with its ASM, restores the JavaScript engine that Java 15 removed.
SPICE_DOWNLOADS = {
    "edu/stanford/nlp/stanford-corenlp/3.6.0/stanford-corenlp-3.6.0.jar": (
        "d341d5863276f55782c5ef73212222d6b3b48e02ae1951ab6de7618d28b12742"
    ),
    "edu/stanford/nlp/stanford-corenlp/3.6.0/stanford-corenlp-3.6.0-models.jar": (
        "d285157bd7887ee3018094b5dbae092e49088b023361ccdb550ee1daf9b2c9bd"
    ),
    "org/openjdk/nashorn/nashorn-core/15.4/nashorn-core-15.4.jar": (
        "6f816e84dfd63a81d4eaa7829c08337bbaff3ec683ff3bf6bbd90d017a00dc6f"
    ),
    "org/ow2/asm/asm/7.3.1/asm-7.3.1.jar": "2f67e11ceec819ebd88ddee5300aba699b1cbab2e20c22e97cf027d3be93959b",
    "org/ow2/asm/asm-commons/7.3.1/asm-commons-7.3.1.jar": (
        "87cd8bb3c6bf6bcbb33fca48060c5065f66ebf6a3d7de9bf18bff51bcf156ebc"
    ),
    "org/ow2/asm/asm-tree/7.3.1/asm-tree-7.3.1.jar": "f91a4a8aa868c5c4665bb4fd134019a91f9f8b9216527fba295e3c8b5422b78b",
    "org/ow2/asm/asm-util/7.3.1/asm-util-7.3.1.jar": "182128592742ed4883ac82bf205f137b6bfbe1234c68e6feb13759e75a85b729",
}
JAVA_CURE = "Install Java 17 and put `java` on PATH."
PROBE_SECONDS = 15


def coco_file(name: str) -> Path:
    package = importlib.util.find_spec("pycocoevalcap")
    assert package
    assert package.submodule_search_locations
    return Path(next(iter(package.submodule_search_locations)), name)


def downloaded_jars() -> list[Path]:
    return [user_cache() / "spice" / Path(name).name for name in SPICE_DOWNLOADS]


def scorer_files(metric: str) -> list[Path]:
    """The jar that is started comes first."""
    if metric == "meteor":
        return [coco_file("meteor/meteor-1.5.jar"), coco_file("meteor/data/paraphrase-en.gz")]
    return [coco_file("spice/spice-1.0.jar"), *downloaded_jars()] if metric == "spice" else []


def install_spice(repository: str = MAVEN_CENTRAL) -> Path:
    import pooch

    pooch.get_logger().setLevel("WARNING")
    for (name, sha256), jar in zip(SPICE_DOWNLOADS.items(), downloaded_jars(), strict=True):
        download = partial(pooch.retrieve, f"{repository}/{name}", f"sha256:{sha256}", jar.name, jar.parent)
        try:
            retried(partial(download, progressbar=os.isatty(2)))
        except (OSError, ValueError) as error:
            cause = "its SHA256 is not the published one" if "SHA256" in str(error) else cause_of(error)
            raise R3NetError(f"{jar.name} could not be fetched from {repository} ({cause}).") from None
    return downloaded_jars()[0].parent


def java_version() -> str:
    with Jvm("The check of Java", ["-version"], patience=PROBE_SECONDS) as jvm:
        jvm.finish()
        return "; ".join(line for line in jvm.messages() if "version" in line)


@cache
def _java_problem(java: str | None) -> str | None:
    if os.name != "posix":  # `Jvm` needs a shell and process groups
        return "r3net runs Java only on Linux and macOS. On Windows, use WSL."
    if java is None:
        return f"Java was not found. {JAVA_CURE}"
    try:
        java_version()
    except R3NetError as error:
        print(error, file=sys.stderr)  # not in the reason, which is in a key: it may hold a time or a process id
        return f"Java does not start. {JAVA_CURE}"
    return None


def obstacles(metrics: Sequence[str]) -> dict[str, str]:
    """Metric → why it can't run here, and the cure."""
    found = {}
    for metric in metrics:
        if metric in ("meteor", "spice") and (problem := _java_problem(shutil.which("java"))):
            found[metric] = problem
        elif metric == "spice" and not all(jar.is_file() for jar in downloaded_jars()):
            found[metric] = "Its jars are not installed. Run `r3net setup --spice` (390 MB)."
    return found


def unavailable(metrics: Sequence[str]) -> dict[str, str]:
    """Column → why it will be null."""
    reasons: dict[str, str] = {
        metric: f"Not asked for. Add {metric} to --metrics." for metric in METRICS if metric not in metrics
    }
    reasons |= obstacles(metrics)
    return {column: reasons[metric] for metric in METRICS if metric in reasons for column in COLUMNS[metric]}
