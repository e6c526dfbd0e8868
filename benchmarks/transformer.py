"""Times `--variant transformer` beside a plain `nn.TransformerDecoder` of the same sizes, behind the same encoder."""

import argparse
from collections.abc import Callable

import torch
from torch import Tensor, nn

from benchmarks.timing import Result, race
from r3net.model.additions.transformer import TransformerCaptioner
from r3net.model.decoding.beam import beam_search
from r3net.model.interface import CaptionModel, Encoded, ImagePairs, Targets
from r3net.model.settings import END, START, DataShape
from r3net.runtime.devices import claim_device
from r3net.training.inference import decoder_state

SHAPE = DataShape(1152, 16, 16, words=500, skeleton_words=50, steps=41)
PAIRS, CAPTIONS, WORDS, BEAM = 16, 5, 20, 3  # a step of the preset photo


class PlainTransformer(TransformerCaptioner):
    """It gives each caption its own copy of the memory, and reads all the words again for each new one."""

    decoding_state, decoding_step = CaptionModel.decoding_state, CaptionModel.decoding_step

    def __init__(self, settings: TransformerCaptioner.Settings, shape: DataShape) -> None:
        super().__init__(settings, shape)
        sizes = settings.width, settings.heads, 2 * settings.width, settings.dropout
        layer = nn.TransformerDecoderLayer(*sizes, "gelu", batch_first=True, norm_first=True)
        self.layers = nn.TransformerDecoder(layer, settings.depth)

    def logits(self, encoded: Encoded, tokens: Tensor) -> Tensor:
        memory, steps = encoded.memory.repeat_interleave(len(tokens) // len(encoded.memory), 0), tokens.shape[1]
        mask = nn.Transformer.generate_square_subsequent_mask(steps, tokens.device)
        words = self.drop(self.words(tokens) + self.word_places.weight[:steps])
        return self.out(self.layers(words, memory, mask, tgt_is_causal=True))


def _batch(device: torch.device) -> tuple[ImagePairs, Targets]:
    with device:
        cells = torch.randn(2 * PAIRS, SHAPE.rows * SHAPE.columns, SHAPE.channels).half()
        tokens, share = torch.randint(END + 1, SHAPE.words, (PAIRS, CAPTIONS, WORDS + 1)), torch.full((PAIRS,), 0.1)
        tokens[..., 0] = START
        skeleton = torch.zeros(PAIRS, SHAPE.skeleton_words)
        targets = Targets(tokens, None, torch.ones(PAIRS, CAPTIONS), share, skeleton, share, share, share)
        return ImagePairs(cells, torch.arange(PAIRS), torch.arange(PAIRS, 2 * PAIRS)), targets


def _training(network: CaptionModel, images: ImagePairs, targets: Targets) -> Callable[[], None]:
    optimizer = torch.optim.AdamW(network.parameters(), 0, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        torch.stack(list(network.train().loss_terms(network.encode_images(images), targets).values())).sum().backward()
        optimizer.step()

    return step


def _searching(network: CaptionModel, images: ImagePairs, _: Targets) -> Callable[[], None]:
    network.out[-1].bias.data[END] = -100  # type: ignore[index,union-attr]  # so that both write as many words

    @torch.no_grad()
    def search() -> None:
        beam_search(decoder_state(network.eval(), network.encode_images(images)), WORDS, BEAM)

    return search


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    device = claim_device(parser.parse_args().device)
    networks = [kind(kind.Settings(), SHAPE).to(device) for kind in (PlainTransformer, TransformerCaptioner)]
    for name, work in {"training": _training, f"a beam of {BEAM}": _searching}.items():
        plain, ours = race(*((PAIRS, work(network, *_batch(device))) for network in networks), warm=True)
        print(f"{name}: {Result('pairs', plain, ours)}")


if __name__ == "__main__":
    main()
