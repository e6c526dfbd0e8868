from functools import cached_property, partial

import luigi

from artifacts.cache import Cache
from artifacts.feature_index import shard_recipes
from artifacts.jobs import Recipe
from artifacts.pairs import read_pairs
from tasks.stage import Stage


class FeaturesStage(Stage):
    """Writes the index, once `ExtractShards` has made the shards."""

    stage = "features"
    needs = ("ingest",)


class ExtractShards(Stage):
    """Takes any shard that no other worker has, so each worker loads the backbone once."""

    stage = "features"
    uses_device = True
    lane = luigi.IntParameter(default=0)

    @cached_property
    def shards(self) -> list[tuple[Recipe, list[str]]]:
        return shard_recipes(self.job.recipe, read_pairs(self.job.source("ingest")).images.values())

    def missing(self, cache: Cache) -> list[tuple[Recipe, list[str]]]:
        return [(recipe, images) for recipe, images in self.shards if not cache.find(recipe)]

    def complete(self) -> bool:
        cache = Cache(self.job.workdir)
        missing = self.missing(cache)
        cache.digests.save()
        return not missing

    def run(self) -> None:
        cache = Cache(self.job.workdir)
        missing = self.missing(cache)
        if not missing:
            return
        with self.load_work().shard_writer(self.job, self.lane, sum(len(images) for _, images in missing)) as write:
            # The second round waits for other workers' shards, and takes over those of a worker that died.
            for wait in (False, True):
                for done, (recipe, images) in enumerate(missing, 1):
                    self.build(cache, recipe, partial(write, images), wait)
                    if not wait:
                        self.set_progress_percentage(100 * done // len(missing))
        cache.digests.save()
