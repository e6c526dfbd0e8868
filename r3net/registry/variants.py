"""A variant, built in or not: its class, its settings, and the digest of its code."""

import json
import logging
from dataclasses import MISSING, asdict, dataclass, field, fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from r3net.artifacts.bundle import Bundle
from r3net.artifacts.code import LINKS, code_digests
from r3net.artifacts.errors import R3NetError, suggestion
from r3net.artifacts.recipe import restore
from r3net.model.settings import DataShape, ModelSettings
from r3net.registry.importer import blaming, load_attribute, place_of
from r3net.registry.names import INTERFACE, CodeSource, is_known_variant, variant_source
from r3net.runtime.job import Job

if TYPE_CHECKING:
    from r3net.model.interface import CaptionModel

OPTION = "options."  # among a run's settings, this precedes an option that is no flag
logger = logging.getLogger("r3net")


@dataclass(frozen=True)
class VariantSettings:
    variant: str = "r3net_ssp"
    """baseline, rrm, r3net, r3net_ssp, r3net_plus, r3net_photo, transformer, FILE.py:NAME or package.module:NAME."""
    options: dict = field(default_factory=dict)
    """The variant's own settings, as a JSON object."""


def options_in(settings: dict[str, Any]) -> dict[str, Any]:
    """Picks the variant's own from a run's settings."""
    flags = [one.name for one in fields(ModelSettings)]
    own = (name for name in settings if name in flags or name.startswith(OPTION))
    return {name.removeprefix(OPTION): settings[name] for name in own}


@cache
def _checked_class(source: CodeSource, code: str) -> "type[CaptionModel]":
    """`code` is here so that an edited file is imported again."""
    from r3net.model.interface import CaptionModel

    kind = load_attribute(source)
    if not (isinstance(kind, type) and issubclass(kind, CaptionModel)):
        raise R3NetError(f"{place_of(kind)}: {source.attribute} must be a subclass of r3net.plugins.CaptionModel.")
    if not is_dataclass(kind.Settings):
        raise R3NetError(
            f"{place_of(kind.Settings)}: Settings must be a dataclass. Put @dataclass(frozen=True) above it."
        )
    return kind


class Variant:
    def __init__(self, text: str) -> None:
        self.source = variant_source(text)
        self.name = self.source.name

    def code(self) -> str:
        """The digest of all the code that it reaches, for keys."""
        return code_digests(self.source.code_entry())[LINKS]

    def own_code(self) -> str:
        """That digest without the interface, which an upgrade of r3net may change. A model folder records this one."""
        entry = self.source.code_entry()
        return code_digests(entry._replace(points=entry.points[:1], without=(INTERFACE, ModelSettings.__module__)))[
            LINKS
        ]

    def network_class(self) -> "type[CaptionModel]":
        return _checked_class(self.source, self.code() if self.source.folders else "")

    def option_names(self) -> list[str]:
        return [one.name for one in fields(self.network_class().Settings)]

    def settings(self, options: dict[str, Any]) -> Any:
        kind, known = self.network_class().Settings, self.option_names()
        for name in (name for name in options if name not in known):
            hint = suggestion(name, known) if known else "It has none, so leave that out."
            raise R3NetError(f"{self.name} has no setting {name}. {hint}")
        for one in fields(kind):
            if one.name not in options and one.default is one.default_factory is MISSING:
                raise R3NetError(f"{place_of(kind)}: {one.name} has no default. Give it one, or set it in --options.")
        try:
            settings = restore(kind, options)
            json.dumps(asdict(settings), allow_nan=False)
        except (ValueError, TypeError, NameError) as error:
            raise R3NetError(f"{place_of(kind)}: these settings can't be used: {error}. Check --options.") from None
        return settings

    def build(self, options: dict[str, Any], shape: DataShape) -> "CaptionModel":
        kind, settings = self.network_class(), self.settings(options)
        with blaming(self.source):
            return kind(settings, shape)


def variant_of(job: Job) -> Variant:
    variant = Variant(job.sources["variant"])
    if variant.code() != job.recipe.inputs["variant code"]:
        raise R3NetError(f"The code of {variant.name} was edited during this run. Repeat the command.")
    return variant


def stored_variant(bundle: Bundle, folder: Path, given: str | None) -> Variant | None:
    """Finds the variant of a trained model, or None if it needs none. A folder alone never names code to be run."""
    if not bundle.vocabulary.has_words:
        return None
    name = bundle.model["variant"]
    if not (given or is_known_variant(name)):
        raise R3NetError(
            f"The model in {folder} is a {name}, which is neither built in nor installed. "
            f"If you trust that code, name it again, as in --variant {name}. An export of the model needs no code."
        )
    variant = Variant(str(given or name))
    if bundle.model.get("code") not in (None, variant.own_code()):
        logger.warning(
            f"The code of {variant.name} is not the code that the model in {folder} was trained with, "
            "so its answers may differ. Go back to that code, or train again."
        )
    return variant
