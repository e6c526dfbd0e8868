"""Says why a stage will run, by setting its recipe beside the one last used."""

from typing import Any

from pipeline.dag import STAGES
from pipeline.planning.plan import Plan
from r3net.artifacts.cache import BUILD_SUFFIX
from r3net.artifacts.code import LINKS, is_comparable
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.pairs import PREPARED, SPLITS, read_pairs
from r3net.artifacts.recipe import Recipe, restore
from r3net.artifacts.runs import read_provenance, setting
from r3net.backbones.settings import FeatureSettings
from r3net.tasks.ingest.scan import UNREADABLE

Manifest = dict[str, Any]

TO_OBTAIN = {
    "data": "the data folder does not exist yet",
    "weights": "the backbone's weights are not downloaded yet",
    "tagger": "spaCy's English model is not downloaded yet",
}
INPUT_NAMES = {"unavailable": "the available metrics", "scorers": "the available metrics", "paths": "image paths"}
INPUT_NAMES |= {"regions code": "the region network's code"}
INPUT_NAMES |= {f"{split} originals": f"{split} images" for split in SPLITS}


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _last_manifest(plan: Plan, stage: str) -> Manifest | None:
    """That of the run with this name, else the stage's newest."""
    try:
        return dict(read_provenance(plan.options.run_dir)["stages"][stage])
    except (R3NetError, KeyError):  # no such run, or one without this stage
        return next((manifest for manifest in plan.cache.manifests(stage) if "shard" not in manifest["inputs"]), None)


def _image_changes(plan: Plan) -> list[str]:
    last = _last_manifest(plan, "ingest")
    entry = last and plan.cache.verified(plan.cache.root / "ingest" / last["key"])
    if not entry or not plan.inputs.dataset or (entry.path / PREPARED).exists():
        return []
    old, new = read_pairs(entry.path).images, plan.inputs.dataset.images
    counts = {
        "changed": sum(new[path] not in (old[path], UNREADABLE) for path in old.keys() & new.keys()),
        "added": len(new.keys() - old.keys()),
        "removed": len(old.keys() - new.keys()),
        "missing": sum(digest == UNREADABLE for digest in new.values()),
    }
    return [f"{_count(number, 'image')} {what}" for what, number in counts.items() if number]


def _differences(plan: Plan, stage: str, last: Manifest) -> list[str]:
    recipe = plan.steps[stage].job.recipe
    reasons = [
        f"{name} {setting(last['settings'].get(name))} → {setting(value)}"
        for name, value in recipe.settings.items()
        if last["settings"].get(name) != value
    ]
    # An absent input is left out of the recipe, and can't be compared yet.
    names = recipe.inputs if plan.steps[stage].absent else last["inputs"] | recipe.inputs
    changed = [INPUT_NAMES.get(name, name) for name in names if last["inputs"].get(name) != recipe.inputs.get(name)]
    if stage in ("ingest", "features") and (images := _image_changes(plan)):
        reasons += images
        changed = [name for name in changed if not name.endswith(("images", "paths"))]
    if any(name.endswith("images") or name == "backbone" for name in changed):
        changed = [name for name in changed if name != "features"]  # which goes without saying
    if changed:
        reasons.append(f"{', '.join(dict.fromkeys(changed))} changed")
    return reasons + _code_changes(last["code"], recipe.code)


def _code_changes(then: dict[str, str], now: dict[str, str]) -> list[str]:
    if then == now:
        return []
    if not is_comparable(then):
        return ["it was made by an earlier release"]
    edited = [name for name in now if name in then and name != LINKS and then[name] != now[name]]
    edited += sorted(then.keys() ^ now.keys())
    return [f"code changed{' in ' * bool(edited)}{', '.join(edited[:3])}{' and more' * (len(edited) > 3)}"]


def _differs_only_in_code(last: Manifest, features: Recipe) -> bool:
    then, now = (restore(FeatureSettings, settings) for settings in (last["settings"], features.settings))
    return then == now and last["inputs"] == features.inputs and last["code"] != features.code


def forecast(plan: Plan, stage: str) -> tuple[str, str]:
    """Whether the stage is "cached", "will run" or "may run", and why."""
    if plan.is_done(stage):
        return "cached", ""
    step, last = plan.steps[stage], _last_manifest(plan, stage)
    folder = plan.cache.path(step.job.recipe)
    reasons = _differences(plan, stage, last) if last else ["it has not run in this workdir"]
    if step.absent:
        # It is sure to run only if no cached result has the part of its recipe that is known.
        known = step.job.recipe
        could_match = any(
            (m["settings"], m["code"]) == (known.settings, known.code) and known.inputs.items() <= m["inputs"].items()
            for m in plan.cache.manifests(stage)
        )
        waits = [TO_OBTAIN[what] for what in step.absent if what in TO_OBTAIN]
        if earlier := [what for what in step.absent if what in STAGES]:
            waits += [f"if the output of {' or '.join(earlier)} comes out different"] * could_match
        return "may run" if could_match else "will run", "; ".join(reasons + waits) or "its earlier result is gone"
    if folder.exists() or not reasons:
        reasons = ["its cached files are missing or damaged"]
    if folder.with_suffix(BUILD_SUFFIX).exists():
        reasons.append("it was started, and will carry on")
    if stage == "features" and last and _differs_only_in_code(last, step.job.recipe):
        return "may run", "feature code changed; only images that a quick check finds different are extracted"
    if stage == "features":
        reasons.append(f"{len(plan.missing_shards):,} of {_count(len(plan.shards), 'shard')} to make")
    return "will run", "; ".join(reasons)
