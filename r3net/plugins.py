"""What a researcher's own model or dataset imports."""

from r3net.model.interface import CaptionModel, Encoded, ImagePairs, Stepped, Targets
from r3net.model.settings import DataShape
from r3net.registry.pair import Pair

__all__ = ["CaptionModel", "DataShape", "Encoded", "ImagePairs", "Pair", "Stepped", "Targets"]
