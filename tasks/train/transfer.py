"""`--init-from`: starts a network from a trained one."""

from dataclasses import replace

import torch
from safetensors.torch import load

from r3net.artifacts.bundle import Bundle
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.vocabulary import Vocab
from r3net.model.interface import CaptionModel

LISTS = {"words": "words", "skeleton_words": "skeleton"}  # a size in `DataShape`, and its list in `Vocab`


@torch.random.fork_rng(devices=[])
def _axes_by_word(network: CaptionModel) -> dict[str, tuple[str, int]]:
    """Finds the tensors that have a slice for each word, by what grows with a list. Gives the list and the axis."""
    own, found = network.state_dict(), dict[str, tuple[str, int]]()
    for size, words in LISTS.items():
        shape = replace(network.shape, **{size: getattr(network.shape, size) + 1})
        for name, grown in type(network)(network.settings, shape).state_dict().items():
            for axis in (axis for axis in range(grown.ndim) if grown.shape[axis] != own[name].shape[axis]):
                found[name] = words, axis
    return found


@torch.no_grad()
def carry_over(network: CaptionModel, vocabulary: Vocab, trained: Bundle) -> None:
    """Words that the trained model lacks keep their random start."""
    old, by_word = load(trained.weights), _axes_by_word(network)
    for name, tensor in network.state_dict().items():
        if name not in old or (name not in by_word and old[name].shape != tensor.shape):
            raise R3NetError(
                f"The model in --init-from has no {name} of this shape. Give its code and its --max-words."
            )
        if name not in by_word:
            tensor.copy_(old[name])
            continue
        words, axis = by_word[name]
        old_places = {word: place for place, word in enumerate(getattr(trained.vocabulary, words))}
        for place, word in enumerate(getattr(vocabulary, words)):
            if word in old_places:
                tensor.select(axis, place).copy_(old[name].select(axis, old_places[word]))
