"""Feature shards: Zarr 3 arrays (images, channels, rows, columns) of float16, one zstd + CRC32C chunk per image."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorstore
from numpy.typing import NDArray

from artifacts.errors import R3NetError
from artifacts.feature_index import FORMAT, read_index

ARRAY = "features.zarr"


def write_shard(folder: Path, images: list[str], features: NDArray[np.float16]) -> None:
    import zarr  # slow to import, and reading does without it
    from zarr.codecs import Crc32cCodec, ZstdCodec

    array = zarr.create_array(
        folder / ARRAY,
        shape=features.shape,
        dtype="float16",
        chunks=(1, *features.shape[1:]),
        shards=features.shape,
        compressors=[ZstdCodec(level=1), Crc32cCodec()],
        dimension_names=["image", "channel", "row", "column"],
        attributes={"format": FORMAT, "images": list(images)},
        config={"write_empty_chunks": True},  # so that a missing chunk always means damage
    )
    array[:] = features


class FeatureStore:
    """Reads features by their image's digest. TensorStore does so in parallel, and refuses a missing chunk."""

    def __init__(self, index: Path) -> None:
        self.places = {
            image: (shard, row) for shard, rows in read_index(index).items() for row, image in enumerate(rows)
        }
        self.context = tensorstore.Context()
        self.arrays: dict[Path, tensorstore.TensorStore] = {}
        self.shape: tuple[int, ...] = self.read([next(iter(self.places))])[0].shape

    def _array(self, shard: Path) -> tensorstore.TensorStore:
        if shard not in self.arrays:
            files = {"driver": "file", "path": str(shard / ARRAY)}
            spec = {"driver": "zarr3", "kvstore": files, "fill_missing_data_reads": False}
            self.arrays[shard] = tensorstore.open(spec, read=True, context=self.context).result()
        return self.arrays[shard]

    def read(self, images: Sequence[str]) -> list[NDArray[np.float16]]:
        pending, features = [], []
        try:
            for shard, row in (self.places[image] for image in images):
                pending.append((shard, self._array(shard)[row].read()))
            for shard, future in pending:  # noqa: B007 (the handler names the shard)
                features.append(future.result())
        except ValueError as error:
            # Decay on the disk changes no time stamp, so remembered digests would vouch for the shard again.
            (shard / "manifest.json").unlink(missing_ok=True)
            raise R3NetError(f"The features in {shard} are damaged. Repeat the command to make them again.") from error
        return features
