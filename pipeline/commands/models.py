"""The model that a command's flags ask for."""

from argparse import Namespace
from dataclasses import fields
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from r3net import Captioner

LOADING = ("device", "weights", "variant", "beam_size", "tile", "bands", "look_for")


def inspects(arguments: Namespace) -> bool:
    """Whether normal images stand in for the before image: those of --normal, or an exported model's."""
    if arguments.normal or not arguments.model:
        return bool(arguments.normal)
    from r3net.artifacts.export import kind_of
    from r3net.predictors.trained.folder import find_model

    return kind_of(find_model(arguments.model)) == "normal"


def load_captioner(arguments: Namespace) -> "Captioner":
    """A flag that was not given is None, and leaves the model's own default."""
    from r3net import Captioner  # after the command's quick checks, since it is slow to import
    from r3net.controls import Controls

    flags = {name: getattr(arguments, name, None) for name in (*LOADING, *(field.name for field in fields(Controls)))}
    return Captioner.load(arguments.model, **{name: value for name, value in flags.items() if value is not None})
