"""Makes a run's files from its shards, holding little of them at a time."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import shapely

from r3net.artifacts.cache import Build, Cache
from r3net.artifacts.files import write_json
from r3net.artifacts.recipe import Recipe
from r3net.artifacts.shards import CAPTIONS, GEOJSON, GEOPACKAGE, SUMMARY, SUMMARY_FORMAT, read_lines
from r3net.outputs.maps import totals_of
from r3net.outputs.vectors import GeoJson, GeoPackage
from r3net.runtime.job import Job
from r3net.tasks.predict.map_outputs import MapOutputs
from r3net.tasks.predict.plan import Shard, read_about, read_shards, shard_recipe

MOST_LISTED = 20  # warnings, and failures
MOST_COUNTED = 1000  # distinct warnings


class Lines:
    """Writes captions.jsonl, and counts what is in it."""

    def __init__(self, folder: Path) -> None:
        self.file = (folder / CAPTIONS).open("w", encoding="utf-8")
        self.counts, self.warnings = Counter(lines=0, changed=0, uncertain=0, failed=0), Counter[str]()
        self.kinds: Counter[tuple[str, str | None]] = Counter()
        self.failures: list[str] = []

    def add(self, line: dict[str, Any], number: int | None = None) -> None:
        print(json.dumps(line), file=self.file)
        self.counts.update(lines=1, changed=bool(line.get("changed")), failed="error" in line)
        self.counts["uncertain"] += line.get("verdict") == "uncertain"
        if "error" in line and len(self.failures) < MOST_LISTED:
            self.failures.append(f"line {number}: " * bool(number) + line["error"])
        self.kinds.update((change["kind"], change["label"]) for change in line.get("changes", ()))
        self.warnings.update(
            text for text in line.get("warnings", ()) if text in self.warnings or len(self.warnings) < MOST_COUNTED
        )

    def close(self) -> None:
        self.file.close()


def _named(line: dict[str, Any], paths: list[str | None]) -> dict[str, Any]:
    def named(text: str) -> str:
        return text.replace("<before>", paths[0] or "").replace("<after>", paths[1] or "")

    return {"error": named(line["error"])} if "error" in line else line | {"warnings": [*map(named, line["warnings"])]}


def _join_list(shards: Iterator[tuple[Shard, Path]], lines: Lines, folder: Path) -> dict[str, Any]:
    """Each pair stands alone, so its polygons keep its id and are in longitude and latitude."""
    package, geojson, compared = GeoPackage(folder / GEOPACKAGE, "EPSG:4326", ("id",)), None, 0.0

    def properties() -> Iterator[dict[str, Any]]:
        nonlocal geojson, compared
        for shard, stored in shards:
            results = map(_named, read_lines(stored), shard["pairs"])
            for number, names in shard["names"]:
                line = names if "error" in names else names | next(results)
                if found := line.pop("map", None):
                    geojson = geojson or files.enter_context(closing(GeoJson(folder / GEOJSON)))
                    compared += found["totals"]["compared_m2"]
                    for one in found["features"]:
                        one["properties"] = {"id": names.get("id") or names["after"]} | one["properties"]
                        package.add(shapely.geometry.shape(one["geometry"]), one["properties"])
                        geojson.add(one)
                        yield one["properties"]
                lines.add(line, number)

    with ExitStack() as files:
        totals = totals_of(properties(), 0) | {"compared_m2": round(compared, 2)}
        if geojson:
            package.flush()
            geojson.finish(totals)
    changes = [{"kind": kind, "label": label, "count": count} for (kind, label), count in lines.kinds.most_common()]
    counts = {
        "pairs": lines.counts["lines"],
        "changed_pairs": lines.counts["changed"],
        "failed": lines.counts["failed"],
    }
    return counts | {"changes": changes, "failures": lines.failures} | (totals if geojson else {})


def build(job: Job, build: Build) -> None:
    cache, about = Cache(job.workdir), read_about(job.source("plan"))
    whole = Recipe(**about["recipe"])
    shards = ((shard, cache.path(shard_recipe(whole, shard))) for shard in read_shards(job.source("plan")))
    with closing(Lines(build.out)) as lines:
        if "grid" in about:
            outputs = MapOutputs(about, shards, job.recipe.settings["min_area"])
            summary = outputs.write(build)
            for line in outputs.lines():
                lines.add(line)
        else:
            summary = _join_list(shards, lines, build.out) | {"unpaired": about["unpaired"]}
    warnings = [*about["warnings"], *summary.pop("warnings", ())]
    if count := len(about["unpaired"]):
        warnings.append(
            f'Images with no partner of the same name were not compared: {count:,}, listed under "unpaired".'
        )
    warnings += [text for text, _ in lines.warnings.most_common(MOST_LISTED)]
    if count := lines.counts["uncertain"]:
        warnings.append(
            f'In {count:,} lines of {CAPTIONS} a change can\'t be ruled out. Their "verdict" is "uncertain".'
        )
    verdict = "changed" if lines.counts["changed"] else "uncertain" if count else "unchanged"
    summary = {
        "format": SUMMARY_FORMAT,
        "changed": verdict == "changed",
        "verdict": verdict,
        **summary,
        "warnings": warnings,
    }
    write_json(build.out / SUMMARY, summary)
