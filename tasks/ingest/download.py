"""Downloads and unpacks a public dataset."""

import shutil
import tarfile
import zipfile
import zlib
from pathlib import Path

import gdown
from tqdm import tqdm

from r3net.artifacts.digests import digest_value
from r3net.artifacts.errors import MachineError, R3NetError
from r3net.artifacts.urls import SecretUrl
from r3net.runtime.downloads import cause_of, retried
from r3net.tasks.ingest.sources import Archive

TIMEOUT = (8, 30)  # seconds to connect, and between bytes


def _attempt(url: SecretUrl, target: Path) -> None:
    """gdown asks only for what a cut left out. If the server can't send that, the next attempt starts over."""
    with tqdm(desc="download", unit="B", unit_scale=True, disable=None) as bar:

        def progress(done: int, total: int | None) -> None:
            bar.total = total
            bar.update(done - bar.n)

        try:  # unless it is quiet, it prints the URL
            gdown.download(
                url.secret, str(target), True, resume=True, use_cookies=False, timeout=TIMEOUT, progress=progress
            )
        except gdown.DownloadError as error:
            for part in target.parent.glob(f"{target.name}*.part") if "byte range" in str(error) else ():
                part.unlink()
            raise


def _download(link: str, scratch: Path) -> Path:
    """What arrived before a cut stays in `scratch`, for the next command too."""
    url = SecretUrl.of(link)
    target = scratch / digest_value([*url.identity()])[:16]
    try:
        retried(lambda: _attempt(url, target))
    except Exception as error:  # gdown's own, and those of its HTTP library
        if isinstance(error, OSError) and error.errno:
            raise
        is_begun = any(part.stat().st_size for part in scratch.glob(f"{target.name}*"))
        cause = (
            " ".join(str(error).split())[:200] if isinstance(error, gdown.FileURLRetrievalError) else cause_of(error)
        )
        advice = " Repeat the command to resume it." * is_begun
        raise MachineError(f"The download of {url.name} failed ({cause}).{advice}") from None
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
