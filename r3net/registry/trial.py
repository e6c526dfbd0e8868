"""Runs a plug-in on a few made-up pairs, so that a mistake in it shows before any features are extracted."""

from typing import Any, NoReturn

import torch
from torch import Tensor

from r3net.artifacts.errors import R3NetError
from r3net.model.interface import CaptionModel, Encoded, ImagePairs, Targets
from r3net.model.settings import END, START, DataShape
from r3net.registry.importer import blaming, place_of
from r3net.registry.variants import Variant

PAIRS, STEPS = 3, 7  # unlike each other and unlike a model's usual sizes, so that swapped axes show
TOLERANCE = 1e-3


def _refuse(network: CaptionModel, method: str, fault: str) -> NoReturn:
    """Names the plug-in's own method, or its class if it inherits that one."""
    kind = type(network)
    is_own = getattr(kind, method) is not getattr(CaptionModel, method)
    raise R3NetError(f"{place_of(getattr(kind, method) if is_own else kind)}: {kind.__name__}.{method} {fault}.")


def _described(value: Any) -> str:
    return f"the shape {tuple(value.shape)}" if isinstance(value, Tensor) else f"a {type(value).__name__}"


def _has_shape(value: Any, *shapes: tuple[int, ...]) -> bool:
    return isinstance(value, Tensor) and value.shape in shapes


def _check_class(network: CaptionModel) -> None:
    if not hasattr(network, "shape"):
        _refuse(network, "__init__", "must start with super().__init__(settings, shape)")
    for method, other in (("encode", "encode_images"), ("logits", "logits")):
        if all(getattr(type(network), name) is getattr(CaptionModel, name) for name in (method, other)):
            _refuse(network, method, "is missing. Every model needs encode and logits")
    if not list(network.parameters()) or any(map(torch.nn.parameter.is_lazy, network.parameters())):
        _refuse(network, "__init__", "must make all its layers, and no lazy ones. `shape` has their sizes")


def _encode(network: CaptionModel, images: ImagePairs) -> Encoded:
    encoded, shape = network.encode_images(images), network.shape
    if not isinstance(encoded, Encoded):
        _refuse(network, "encode", f"must return Encoded(memory), and gave {_described(encoded)}")
    for rows in (encoded.memory, *encoded.extras):
        if not (isinstance(rows, Tensor) and rows.shape[:1] == (PAIRS,)):
            _refuse(network, "encode", f"must give one row for each pair, and for {PAIRS} gave {_described(rows)}")
    if not hasattr(encoded.losses, "items"):
        _refuse(network, "encode", f'must give its losses as {{"name": scalar}}, and gave {_described(encoded.losses)}')
    for name, loss in encoded.losses.items():
        if name in ("caption", "total") or not _has_shape(loss, (), (1,)):
            fault = f'gave {_described(loss)} as the loss "{name}". Give a scalar tensor, not called caption or total'
            _refuse(network, "encode", fault)
    grids = [(shape.rows * shape.columns,), (shape.rows, shape.columns)]
    maps = [(PAIRS, *sides, *grid) for sides in ((), (1,), (2,)) for grid in grids]
    if encoded.attention is not None and not _has_shape(encoded.attention, *maps):
        fault = f"must give attention as (pairs, 2, cells) or (pairs, cells), and gave {_described(encoded.attention)}"
        _refuse(network, "encode", fault)
    if encoded.skeleton is not None and not _has_shape(encoded.skeleton, (PAIRS, shape.skeleton_words)):
        _refuse(network, "encode", "must give its skeleton as (pairs, shape.skeleton_words)")
    return encoded


def _logits(network: CaptionModel, encoded: Encoded, tokens: Tensor) -> Tensor:
    logits, wanted = network.logits(encoded, tokens), (*tokens.shape, network.shape.words)
    if not _has_shape(logits, wanted):
        _refuse(network, "logits", f"must give (pairs, steps, words), here {wanted}, and gave {_described(logits)}")
    return logits


def _check_training(network: CaptionModel, images: ImagePairs, tokens: Tensor) -> None:
    """The captions have the greatest length, which a table of positions must hold."""
    encoded, share = _encode(network.train(), images), torch.full((PAIRS,), 1 / PAIRS)
    _logits(network, encoded, tokens[:, :-1])
    lengths, skeleton = torch.full((PAIRS, 1), network.shape.steps), torch.zeros(PAIRS, network.shape.skeleton_words)
    targets = Targets(tokens[:, None], lengths, share[:, None], share, skeleton, share, torch.ones(PAIRS), share)
    targets = targets._replace(marked=torch.rand(images.cells[:PAIRS].shape[:2]) if network.reads_marks else None)
    terms = network.loss_terms(encoded, targets)
    for name in (name for name, term in terms.items() if not term.isfinite().all()):
        _refuse(network, "logits" if name == "caption" else "encode", f'makes the loss "{name}" NaN or infinite')
    try:
        torch.stack([term.reshape(()) for term in terms.values()]).sum().backward()
    except RuntimeError as error:
        _refuse(network, "logits", f"or encode has no gradient: {str(error).partition('. ')[0]}")


@torch.no_grad()
def _check_decoding(network: CaptionModel, images: ImagePairs, tokens: Tensor) -> None:
    encoded = _encode(network.eval(), images)
    whole, first = (_logits(network, encoded, some).log_softmax(-1) for some in (tokens, tokens[:, :1]))
    if not torch.allclose(whole[:, :1], first, atol=TOLERANCE):
        _refuse(
            network,
            "logits",
            "gives a step other logits once later tokens follow, so it would learn to copy them. "
            "Give it a causal mask and batch_first=True, and draw random numbers only while self.training",
        )
    others = torch.cat([tokens[:1].flip(1), tokens[1:]])
    if not torch.allclose(_logits(network, encoded, others).log_softmax(-1)[1:], whole[1:], atol=TOLERANCE):
        _refuse(network, "logits", "lets one pair's words change another's logits. Give its layers batch_first=True")
    state, step = list(network.decoding_state(encoded)), network.prepared_step()
    for place, words in enumerate(tokens.unbind(1)):
        if not all(isinstance(part, Tensor) and part.shape[:1] == (PAIRS,) for part in state):
            _refuse(
                network, "decoding_step" if place else "decoding_state", "must give tensors with a row for each pair"
            )
        logits, changed, _ = step(words, state)
        state[len(state) - len(changed) :] = changed
        if not torch.allclose(logits.log_softmax(-1), whole[:, place], atol=TOLERANCE):
            _refuse(network, "decoding_step", f"differs from logits at step {place + 1}")


@torch.random.fork_rng(devices=[])
def try_variant(variant: Variant, options: dict[str, Any], shape: DataShape) -> None:
    torch.default_generator.manual_seed(0)
    cells = torch.rand(2 * PAIRS, shape.rows * shape.columns, shape.channels).half()
    images = ImagePairs(cells, torch.arange(PAIRS), torch.arange(PAIRS, 2 * PAIRS))
    tokens = torch.randint(END + 1, shape.words, (PAIRS, shape.steps + 1))
    tokens[:, 0] = START
    network = variant.build(options, shape)
    with blaming(variant.source):
        _check_class(network)
        with torch.no_grad():
            network.fit_statistics(lambda: images)
        _check_training(network, images, tokens)
        _check_decoding(network, images, tokens[:, : min(STEPS, shape.steps)])
