"""The paper's decoder and loss as a `CaptionModel`. Its variants differ only in how they encode a pair."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from r3net.model.interface import CaptionModel, Encoded, ImagePairs, Stepped, Targets
from r3net.model.paper.decoder import Decoder, State, StepWeights
from r3net.model.paper.loss import attention_penalty, caption_loss, skeleton_loss
from r3net.model.settings import DataShape, ModelSettings


class LstmCaptionModel(CaptionModel):
    """`encode_images` gives l_bef, l_diff and l_aft as the memory, and the skeleton's feature E as the one extra."""

    Settings = ModelSettings
    settings: ModelSettings
    decode: Decoder

    def __init__(self, settings: ModelSettings, shape: DataShape) -> None:
        super().__init__(settings, shape)
        self.cell_width = settings.width

    def encode(self, before: Tensor, after: Tensor) -> Encoded:
        rows = torch.arange(len(before), device=before.device)
        return self.encode_images(ImagePairs(torch.cat([before, after]), rows, rows + len(before)))

    def logits(self, encoded: Encoded, tokens: Tensor) -> Tensor:
        words = PackedSequence(tokens.T.flatten(), torch.full((tokens.shape[1],), len(tokens)))
        logits, _ = self.decode(encoded.memory, encoded.extras[0], words)
        return logits.unflatten(0, (-1, len(tokens))).transpose(0, 1)

    def attention_loss(self, attention: Tensor, targets: Targets) -> Tensor:
        return attention_penalty(attention, targets)

    def loss_terms(self, encoded: Encoded, targets: Targets) -> dict[str, Tensor]:
        assert encoded.attention is not None
        terms = {"caption": caption_loss(self.decode, encoded, targets)}
        if encoded.skeleton is not None:
            terms["skeleton"] = skeleton_loss(encoded.skeleton, targets)
        return terms | {"attention": self.attention_loss(encoded.attention, targets)}

    def loss_weights(self) -> dict[str, float]:
        """Eq. 20."""
        return {"skeleton": self.settings.skeleton_weight, "attention": self.settings.attention_weight}

    def decoding_state(self, encoded: Encoded) -> tuple[Tensor, ...]:
        return self.decode.start(encoded.memory, encoded.extras[0])

    def _step(self, weights: StepWeights, words: Tensor, state: Sequence[Tensor]) -> Stepped:
        new, beta = self.decode.step(State(*state), weights, self.decode.word_gates(words))
        changed = new.h_attention, new.c_attention, new.h_caption, new.c_caption
        return Stepped(self.decode.logits(new.h_caption), changed, beta)

    @torch.no_grad()
    def prepared_step(self) -> Callable[[Tensor, Sequence[Tensor]], Stepped]:
        return partial(self._step, self.decode.step_weights(torch.float32))
