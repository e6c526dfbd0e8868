"""SigLIP's vectors of names. They are kept in the user's cache, since the text network is most of SigLIP."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from r3net.artifacts.digests import digest_value
from r3net.artifacts.files import user_cache, write_atomically
from r3net.predictors.general.weights import SIGLIP, tokenizer_file

TEXT_LENGTH = 64  # SigLIP reads its last token, and was trained with this much padding
CHANNELS = 768
Reader = Callable[[np.ndarray], np.ndarray]  # tokens (texts, length) → (texts, channels)
logger = logging.getLogger("r3net")


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt(np.einsum("...k,...k->...", vectors, vectors) + 1e-18)[..., None]


def word_key(name: str, templates: Sequence[str]) -> str:
    return digest_value([SIGLIP.revision, templates, name])[:24]


def _file(name: str, templates: Sequence[str]) -> Path:
    return user_cache() / "words" / f"{word_key(name, templates)}.safetensors"


def _keep(file: Path, vector: np.ndarray) -> OSError | None:
    try:
        write_atomically(file, save({"vector": vector}))
    except OSError as error:
        return error
    return None


def cached_vectors(names: Sequence[str], templates: Sequence[str], load: Callable[[], Reader]) -> np.ndarray:
    """(names, channels): each name's mean over the templates. `load` is called only if a name is new."""
    vectors: dict[str, np.ndarray] = {}
    for name in names:
        with suppress(OSError, SafetensorError):
            vectors[name] = load_file(_file(name, templates))["vector"]
    if new := [name for name in dict.fromkeys(names) if name not in vectors]:
        from tokenizers import Tokenizer

        read, tokenizer = load(), Tokenizer.from_file(str(tokenizer_file()))
        tokenizer.enable_truncation(TEXT_LENGTH)
        tokenizer.enable_padding(length=TEXT_LENGTH)
        for name in new:
            ids = [tokenizer.encode(template.format(name)).ids for template in templates]
            vectors[name] = unit(unit(read(np.array(ids))).mean(0))
            error = _keep(_file(name, templates), vectors[name])
        if error:
            logger.warning(
                f"{user_cache()} can't be written ({error.strerror}), so each start is slow. Set R3NET_CACHE."
            )
    return np.array([vectors[name] for name in names], np.float32).reshape(-1, CHANNELS)
