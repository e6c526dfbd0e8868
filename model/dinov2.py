"""The frozen DINOv2 (Oquab et al., 2023), from the optional `transformers`."""

import torch
from torch import Tensor, nn

from model.backbone import DEVIATION, MEAN

SMALL = {"hidden_size": 384, "num_attention_heads": 6, "image_size": 518, "patch_size": 14}


class Dinov2(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, weights: dict[str, Tensor]) -> None:
        """Raises ValueError if `weights` are not those of facebook/dinov2-small."""
        super().__init__()
        from transformers import Dinov2Config, Dinov2Model, logging

        logging.set_verbosity_error()
        logging.disable_progress_bar()
        # Unlike `load_state_dict`, this knows the names under which older versions saved the tensors.
        self.network, found = Dinov2Model.from_pretrained(
            None,
            config=Dinov2Config.from_dict(SMALL),
            state_dict={name: value.float() for name, value in weights.items()},
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
        if misfits := sum(len(found[f"{kind}_keys"]) for kind in ("missing", "unexpected", "mismatched")):
            raise ValueError(f"{misfits} tensors are missing, extra or of another shape")
        self.register_buffer("mean", 255 * torch.tensor(MEAN))
        self.register_buffer("deviation", 255 * torch.tensor(DEVIATION))
        self.requires_grad_(False).eval()

    def forward(self, pixels: Tensor) -> Tensor:
        """Bytes (images, height, width, 3) → the patches' last states (images, channels, height / 14, width / 14)."""
        states = self.network(((pixels - self.mean) / self.deviation).permute(0, 3, 1, 2)).last_hidden_state
        return states[:, 1:].mT.unflatten(2, (pixels.shape[1] // SMALL["patch_size"], -1))
