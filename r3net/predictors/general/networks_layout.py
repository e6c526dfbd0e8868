"""The shapes of the general model's three transformers, and their tensors' names in the published files."""

from typing import Literal, NamedTuple

from r3net.model.backbones.catalogue import IMAGENET_DEVIATION, IMAGENET_MEAN

HEAD_WIDTH, EPSILON = 64, 1e-6


class BlockNames(NamedTuple):
    prefix: str
    norm1: str
    query: str
    key: str
    value: str
    output: str
    norm2: str
    fc1: str = "mlp.fc1"
    fc2: str = "mlp.fc2"
    scale1: str = ""  # LayerScale, if it has that
    scale2: str = ""

    def numbered(self, number: int) -> "BlockNames":
        return BlockNames("", *(name and f"{self.prefix}.{number}.{name}" for name in self[1:]))


class Layout(NamedTuple):
    block: BlockNames
    embed: str
    positions: str
    norm: str
    gelu: Literal["none", "tanh"]  # its approximation
    class_token: str = ""
    depth: int = 12
    exact: int = 0  # first blocks, which stay in float32 when the others are in 8 bits
    patch: int = 16  # pixels
    grid: int = 14  # cells on a side, as it was trained
    mean: tuple[float, ...] = (0.5, 0.5, 0.5)
    deviation: tuple[float, ...] = (0.5, 0.5, 0.5)


DINO_LAYOUT = Layout(
    BlockNames(
        "encoder.layer",
        "norm1",
        "attention.attention.query",
        "attention.attention.key",
        "attention.attention.value",
        "attention.output.dense",
        "norm2",
        scale1="layer_scale1.lambda1",
        scale2="layer_scale2.lambda1",
    ),
    embed="embeddings.patch_embeddings.projection",
    positions="embeddings.position_embeddings",
    norm="layernorm",
    gelu="none",
    class_token="embeddings.cls_token",
    patch=14,
    grid=37,
    mean=IMAGENET_MEAN,
    deviation=IMAGENET_DEVIATION,
)
SIGLIP_LAYOUT = Layout(
    BlockNames(
        "encoder.layers",
        "layer_norm1",
        "self_attn.q_proj",
        "self_attn.k_proj",
        "self_attn.v_proj",
        "self_attn.out_proj",
        "layer_norm2",
    ),
    embed="embeddings.patch_embedding",
    positions="embeddings.position_embedding.weight",
    norm="post_layernorm",
    gelu="tanh",
    exact=3,  # in 8 bits they cause two thirds of its error
)
TEXT_LAYOUT = SIGLIP_LAYOUT._replace(embed="embeddings.token_embedding", norm="final_layer_norm")
