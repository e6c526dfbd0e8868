"""Downloads and unpacks a public dataset."""

import shutil
import tarfile
import zipfile
import zlib
from pathlib import Path

import gdown

from r3net.artifacts.digests import digest_value
from r3net.artifacts.errors import R3NetError
from r3net.tasks.ingest.sources import Archive

TIMEOUT = (8, 30)  # seconds to connect, and between bytes
RETRIES = 3


def _download(url: str, scratch: Path) -> Path:
    """What arrived before a cut stays in `scratch`, and the next try asks only for the rest."""
    target = scratch / digest_value(url)[:16]
    try:
        gdown.download(url, str(target), resume=True, use_cookies=False, timeout=TIMEOUT, retries=RETRIES)
    except Exception as error:  # gdown's own, and those of its HTTP library
        if isinstance(error, OSError) and error.errno:
            raise
        kept = (
            " Repeat the command to resume it."
            if any(p.stat().st_size for p in scratch.glob(f"{target.name}*"))
            else ""
        )
        raise R3NetError(
            f"The download of {url} failed ({type(error).__name__}: {' '.join(str(error).split())[:200]}).{kept}"
        ) from error
    with target.open("rb") as file:
        is_page = file.read(200).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<")
    if is_page:
        target.unlink()
        raise R3NetError(f"{url} gave a web page in place of the file.")
    return target


def _unpack(archive: Path, folder: Path) -> None:
    if tarfile.is_tarfile(archive):
        with tarfile.open(archive) as members:
            members.extractall(folder, filter="data")  # refuses paths and links that lead outside
    else:
        with zipfile.ZipFile(archive) as zipped:
            zipped.extractall(folder)  # strips roots and "..", and makes no links
    shutil.rmtree(folder / "__MACOSX", ignore_errors=True)


def fetch(source: Archive, archive_url: str, folder: Path, scratch: Path) -> None:
    """`archive_url` may be a local file."""
    is_remote = archive_url.startswith(("http://", "https://"))
    archive = _download(archive_url, scratch) if is_remote else Path(archive_url.removeprefix("file://")).expanduser()
    if not archive.is_file():
        raise R3NetError(f"--data-url {archive_url} is neither a file nor an http(s) address.")
    try:
        _unpack(archive, folder)
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error) as error:
        if is_remote:
            archive.unlink()
        raise R3NetError(f"{archive_url} is not a whole, safe zip or tar archive ({error}).") from None
    for name, url in source.loose_files:
        if not any(folder.rglob(name)):
            (folder / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(_download(url, scratch), folder / name)
