"""Images that a labelling tool lists with no shape: nothing changed in them, or nobody opened them."""

from pathlib import Path

from r3net.artifacts.errors import R3NetError
from r3net.artifacts.pairs import Pair

DOUBT = "have no shape in the export, and are taken for unchanged. If nobody opened them, add --empty-images unlabelled"
LEAST_COUNT, LEAST_SHARE = 3, 0.1  # from which a wrong guess would teach the model to miss changes


def in_doubt(pair: Pair) -> Pair:
    """A type or a caption shows that somebody looked."""
    return pair if pair.type or pair.captions else pair._replace(note=DOUBT)


def settled(pairs: list[Pair], meaning: str, folder: Path) -> list[Pair]:
    """`meaning` is that of --empty-images."""
    empty = [pair.id for pair in pairs if pair.note == DOUBT]
    if meaning == "ask" and len(empty) >= max(LEAST_COUNT, LEAST_SHARE * len(pairs)):
        raise R3NetError(
            f'{folder}: {len(empty):,} of the {len(pairs):,} images have no shape, such as "{empty[0]}". CVAT and '
            "Label Studio export one that nobody opened just so. Add --empty-images unchanged if all were looked at, "
            "or --empty-images unlabelled to leave them out."
        )
    if meaning == "unlabelled":
        note = "have no shape in the export, so they are unlabelled"
        return [pair._replace(boxes=None, mask=None, note=note) if pair.note == DOUBT else pair for pair in pairs]
    return [pair._replace(note=None) if pair.note == DOUBT and meaning == "unchanged" else pair for pair in pairs]
