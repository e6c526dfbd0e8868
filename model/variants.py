"""Which network each `--variant` is."""

from r3net.model.additions.photo import R3NetPhoto
from r3net.model.additions.plus import R3NetPlus
from r3net.model.interface import Network
from r3net.model.paper.network import R3Net
from r3net.model.settings import PAPER_VARIANTS, DataShape, ModelSettings

NETWORKS: dict[str, type[Network]] = {
    **dict.fromkeys(PAPER_VARIANTS, R3Net),
    "r3net_plus": R3NetPlus,
    "r3net_photo": R3NetPhoto,
}


def build_network(settings: ModelSettings, shape: DataShape) -> Network:
    return NETWORKS[settings.variant](settings, shape)
