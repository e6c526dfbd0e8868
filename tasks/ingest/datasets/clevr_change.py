"""CLEVR-Change (Park, Darrell and Rohrbach, ICCV 2019). The demos are written in its layout."""

from pathlib import Path
from typing import Any

from r3net.artifacts.errors import R3NetError
from r3net.artifacts.files import read_json
from r3net.artifacts.pairs import SPLITS, UNCHANGED, Pair
from r3net.tasks.ingest.annotations import checked_captions, expect, locate

LAYOUT = """images/CLEVR_default_000000.png, …
sc_images/CLEVR_semantic_000000.png, …
nsc_images/CLEVR_nonsemantic_000000.png, …
change_captions.json, no_change_captions.json, splits.json, type_mapping.json"""
DISTRACTOR_SUFFIX = "_n"
SOLID: dict[str, type] = dict.fromkeys(("size", "color", "material", "shape"), str)


def _read_object(file: Path) -> dict[str, Any]:
    return expect(read_json(file), dict, str(file))


def read_types(file: Path) -> dict[str, str]:
    """A changed pair's id → its type."""
    return {
        expect(pair_id, str, f'{file}, "{change}"'): change
        for change, ids in _read_object(file).items()
        for pair_id in expect(ids, list, f'{file}, "{change}"')
    }


def _check_fields(fact: Any, place: str, kinds: dict[str, type]) -> None:
    for name, kind in kinds.items():
        expect(expect(fact, dict, place).get(name), kind, f'{place}, "{name}"')


def _read_facts(file: Path) -> dict[str, Any]:
    facts = _read_object(file) if file.exists() else {}
    for pair_id, fact in facts.items():
        place = f'{file}, "{pair_id}"'
        _check_fields(fact, place, {"change": str} | SOLID)
        if "twins" in fact:
            _check_fields(fact, place, {"relations": list, "twins": list})
            for twin in fact["twins"]:
                _check_fields(twin, f'{place}, "twins"', SOLID | {"relations": list})
    return facts


def read(folder: Path) -> list[Pair]:
    splits_file = locate(folder, "splits.json")
    root = splits_file.parent
    prefix = "".join(f"{part}/" for part in root.relative_to(folder).parts)
    splits, types, facts = (
        _read_object(splits_file),
        read_types(root / "type_mapping.json"),
        _read_facts(root / "facts.json"),
    )
    changed, unchanged = (
        (str(root / name), _read_object(root / name)) for name in ("change_captions.json", "no_change_captions.json")
    )

    pairs = []
    for split in SPLITS:
        place = f'{splits_file}, "{split}"'
        for number in expect(splits.get(split), list, place):
            pair_id = f"{expect(number, int, place):06d}.png"
            if pair_id not in types:
                raise R3NetError(
                    f"{root / 'type_mapping.json'} has no type for {pair_id}. Add it, or drop scene {number}."
                )
            name = f"CLEVR_default_{pair_id}"
            change, same = (
                checked_captions(found.get(name), f'{file}, "{name}"') for file, found in (changed, unchanged)
            )
            before = f"{prefix}images/{name}"
            after = f"{prefix}sc_images/CLEVR_semantic_{pair_id}"
            pairs.append(Pair(pair_id, split, before, after, change, types[pair_id], facts.get(pair_id)))
            after = f"{prefix}nsc_images/CLEVR_nonsemantic_{pair_id}"
            pairs.append(Pair(pair_id + DISTRACTOR_SUFFIX, split, before, after, same, UNCHANGED))
    return pairs
