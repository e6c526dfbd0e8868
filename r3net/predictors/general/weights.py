"""The general model's public weights: where they are on the Hugging Face hub, and where they are kept."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from safetensors import SafetensorError, safe_open

from r3net.artifacts.digests import digest_file
from r3net.artifacts.errors import MachineError
from r3net.artifacts.files import atomically, user_cache
from r3net.backbones.hub import WEIGHTS, _downloaded, fetch
from r3net.model.backbones.catalogue import NAMED, Source
from r3net.runtime.downloads import cause_of, retried

DINO = NAMED["dinov2_small"]
SIGLIP = Source("google/siglip2-base-patch16-224", "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2")
SIGLIP_HEADER = 49_024  # bytes, before its tensors


class SiglipPart(NamedTuple):
    """One of SigLIP's two networks, which lie one after the other in a file of 1.5 GB."""

    prefix: str
    sha256: str  # of the file that `_download` makes


VISION = SiglipPart("vision_model", "9e0725bda1e597e4016d54eb0e6cd1aa5fdabeb4cc5e6cbe5cffd2f36283db1b")
TEXT = SiglipPart("text_model", "9ff417c168a0f7434e78075cb2f6bc7090b7e9c54423fb86e902e35ae4f4701e")


@contextmanager
def _needing(source: Source) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub's client raises its own errors, its HTTP library's and the system's
        raise MachineError(
            f"The general model needs {source.repository}, which is not on this disk, and could not be downloaded from "
            f"https://huggingface.co ({cause_of(error)}). Check the network "
            "and the free space. Or run `r3net setup --general` (460 MB) where there is a network, and copy "
            f"its Hugging Face cache (~/.cache/huggingface, or $HF_HOME) and its r3net cache ({user_cache()}) here."
        ) from error


def _read_range(start: int, stop: int) -> Iterator[bytes]:
    from huggingface_hub import get_session, hf_hub_url
    from huggingface_hub.utils import build_hf_headers

    url = hf_hub_url(SIGLIP.repository, WEIGHTS, revision=SIGLIP.revision)
    headers = build_hf_headers() | {"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"}
    with get_session().stream("GET", url, headers=headers, follow_redirects=True, timeout=60) as response:
        if response.raise_for_status().status_code != 206:
            whole = f"hf download {SIGLIP.repository} --revision {SIGLIP.revision}"
            raise OSError(0, f"the server sends no part of a file; `{whole}` gets it whole")
        yield from response.iter_bytes()


def _download(part: SiglipPart, file: Path) -> None:
    """Writes the part as a safetensors file of its own."""
    from tqdm import tqdm

    header = json.loads(retried(lambda: b"".join(_read_range(8, SIGLIP_HEADER))))
    tensors = {name: entry for name, entry in sorted(header.items()) if name.startswith(part.prefix)}
    offsets = [offset for entry in tensors.values() for offset in entry["data_offsets"]]
    start, stop = min(offsets), max(offsets)
    for entry in tensors.values():
        entry["data_offsets"] = [offset - start for offset in entry["data_offsets"]]
    text = json.dumps(tensors).encode()
    text += b" " * (-(8 + len(text)) % 64)
    head = len(text).to_bytes(8, "little") + text
    bar = tqdm(desc=f"downloading {file.stem}", total=stop - start, unit="B", unit_scale=True, disable=None)
    with atomically(file, file.with_suffix(".part")) as draft, bar:
        with draft.open("wb") as out:

            def read_the_rest() -> None:
                for chunk in _read_range(SIGLIP_HEADER + start + out.tell() - len(head), SIGLIP_HEADER + stop):
                    bar.update(out.write(chunk))

            out.write(head)
            retried(read_the_rest)
        if digest_file(draft) != part.sha256:
            raise OSError(0, "what came has the wrong checksum")


def siglip_file(part: SiglipPart) -> Path:
    """The whole file if the hub's cache has it. Otherwise only this part is downloaded."""
    file = _downloaded(SIGLIP, WEIGHTS) or user_cache() / "weights" / f"siglip2-{part.prefix}.safetensors"
    if not file.is_file():
        from filelock import FileLock

        with _needing(SIGLIP):
            file.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(file.with_suffix(".lock")):
                if not file.is_file():
                    _download(part, file)
    return file


def dino_file() -> Path:
    with _needing(DINO):
        return fetch(DINO, WEIGHTS)


def tokenizer_file() -> Path:
    with _needing(SIGLIP):
        return fetch(SIGLIP, "tokenizer.json")


def read_tensors(file: Path, prefix: str, framework: str) -> dict[str, Any]:
    """Reads the tensors whose names have the prefix, without it.

    torch's are mapped, and are read from the disk when used.
    """
    try:
        with safe_open(file, framework) as opened:
            names = opened.keys()
            return {name.removeprefix(prefix): opened.get_tensor(name) for name in names if name.startswith(prefix)}
    except (SafetensorError, OSError):
        raise MachineError(f"{file.resolve()} is damaged. Delete it, and repeat.") from None
