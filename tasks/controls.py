"""The controls, as a stage gets them."""

from typing import Any

from r3net.runtime.job import Job


def settings_of(job: Job) -> dict[str, Any]:
    """A key holds what is in a zone's file or a folder, so their paths come as sources."""
    settings = dict(job.recipe.settings)
    for name in ("ignore", "only"):
        zones = enumerate(settings.get(name, ()))
        settings[name] = [job.sources.get(f"{name} {place}", zone) for place, zone in zones]
    return settings | {name: job.sources.get(name, "") for name in ("normal", "defects")}
