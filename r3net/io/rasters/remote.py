"""Reads a GeoTIFF at a URL by ranges, with retries. GDAL gets only this one file, and never the network.

GDAL's own ranged reads are not as safe. On a local server, GDAL 3.10 followed a redirect unasked, and gave pixels of
both versions of a file that was replaced while it was open, with no error.
"""

import io
import os
import re
import uuid
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import rasterio
import rasterio.abc
import tenacity

from r3net.artifacts.digests import digest_bytes, digest_value
from r3net.artifacts.errors import MachineError, R3NetError
from r3net.artifacts.urls import SecretUrl, is_url, without_secrets
from r3net.io.files.formats import TIFF_MAGICS
from r3net.io.rasters.datasets import checked, reading
from r3net.runtime.downloads import TEMPORARY

SCHEMES = ("https", "http", "s3")
HEAD_BYTES = 2**15
ATTEMPTS, FIRST_PAUSE, LONGEST_PAUSE, TIMEOUT = 8, 0.2, 10, 30  # seconds
NAME = "remote.tif"


class Reply(NamedTuple):
    content: bytes
    span: str  # the Content-Range header
    version: str  # its ETag and its time, where the server gives them


class Dropped(Exception):
    """A failure that may pass."""


def _is_set(name: str) -> bool:
    return os.environ.get(name, "no").lower() not in ("", "no", "false", "off", "0")


def _refusal(status: int) -> Exception:
    if status in TEMPORARY:
        return Dropped(f"the server answers {status}")
    if status in (401, 403):
        return R3NetError(f"access is denied ({status}); check the credentials, and whether the link has expired")
    return R3NetError(f"{'no such file' if status == 404 else 'the request is refused'} ({status}); check the URL")


def _over_http(url: str) -> Callable[[str], Reply]:
    import requests

    session = requests.Session()
    session.verify = os.environ.get("SSL_CERT_FILE") or True

    def get(span: str) -> Reply:
        headers = {"Range": span, "Accept-Encoding": "identity"}
        try:
            with session.get(url, headers=headers, timeout=TIMEOUT, allow_redirects=False, stream=True) as answer:
                if answer.is_redirect:
                    target = without_secrets(whole := answer.headers["Location"])
                    cure = (
                        "give that one"
                        if target == whole
                        else "give that one with its signature, as `curl -I` shows it"
                    )
                    raise R3NetError(f"it leads on to {target}, and only a URL that you give is opened; {cure}")
                if answer.status_code == 200:
                    raise R3NetError("its server does not send parts of a file; download it, and name the file")
                if answer.status_code != 206:
                    raise _refusal(answer.status_code)
                version = "".join(answer.headers.get(name, "") for name in ("ETag", "Last-Modified"))
                return Reply(answer.content, answer.headers.get("Content-Range", ""), version)
        except ValueError:
            raise R3NetError("not a valid URL; check it") from None
        except requests.RequestException as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise R3NetError("its certificate is not trusted; name your authority's in SSL_CERT_FILE") from None
            raise Dropped(type(error).__name__) from None

    return get


def _over_s3(url: str) -> Callable[[str], Reply]:
    """With the usual AWS settings, and GDAL's names for an endpoint and for a public bucket."""
    import boto3
    from botocore import UNSIGNED, exceptions
    from botocore.config import Config
    from urllib3.exceptions import HTTPError

    bucket, _, key = url[len("s3://") :].partition("/")
    endpoint = os.environ.get("AWS_S3_ENDPOINT") or None
    if endpoint and not is_url(endpoint):
        endpoint = f"{'https' if 'AWS_HTTPS' not in os.environ or _is_set('AWS_HTTPS') else 'http'}://{endpoint}"
    config = Config(
        signature_version=UNSIGNED if _is_set("AWS_NO_SIGN_REQUEST") else None,
        retries={"total_max_attempts": 1},
        connect_timeout=TIMEOUT,
        read_timeout=TIMEOUT,
    )
    try:
        client = boto3.session.Session().client("s3", endpoint_url=endpoint, config=config)
    except (exceptions.BotoCoreError, ValueError) as error:
        raise R3NetError(f"the AWS settings can't be used ({error})") from None

    payer = {"RequestPayer": "requester"} if os.environ.get("AWS_REQUEST_PAYER", "").lower() == "requester" else {}

    def get(span: str) -> Reply:
        try:
            answer = client.get_object(Bucket=bucket, Key=key, Range=span, **payer)
            return Reply(answer["Body"].read(), answer.get("ContentRange", ""), answer.get("ETag", ""))
        except exceptions.ClientError as error:
            if error.response.get("Error", {}).get("Code") in ("ExpiredToken", "TokenRefreshRequired"):
                raise R3NetError("the AWS session token has expired; renew it, and repeat the command") from None
            raise _refusal(error.response["ResponseMetadata"]["HTTPStatusCode"]) from None
        except exceptions.NoCredentialsError:
            raise R3NetError("no AWS credentials are set; for a public bucket, set AWS_NO_SIGN_REQUEST=YES") from None
        except exceptions.ParamValidationError:
            raise R3NetError("not a valid URL; give s3://BUCKET/KEY, of one file") from None
        except (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError, HTTPError) as e:
            raise Dropped(type(e).__name__) from None
        except exceptions.BotoCoreError as error:
            raise R3NetError(f"the AWS settings can't be used ({error})") from None

    return get


class Remote:
    """A file at a URL, as it was when it was first asked for."""

    def __init__(self, url: str) -> None:
        """`url` may be a stand-in."""
        self.url = SecretUrl.of(url)
        self.name = self.url.name
        self.scheme = url.partition(":")[0].lower()
        self.failure: R3NetError | None = None
        """GDAL can't pass an exception on, and may take a failed read for an empty one. So ask after reading."""
        if self.scheme not in SCHEMES:
            raise R3NetError(f"{self.name}: a URL must start with https://, http:// or s3://")
        self.head = self._fetch(0, HEAD_BYTES)
        self.size = int(self.head.span.rpartition("/")[2])
        if not self.head.content.startswith(TIFF_MAGICS):
            raise R3NetError(f"{self.name}: not a TIFF; give the URL of a cloud-optimised GeoTIFF")

    def __str__(self) -> str:
        return self.name

    @cached_property
    def _get(self) -> Callable[[str], Reply]:
        return (_over_s3 if self.scheme == "s3" else _over_http)(self.url.secret)

    @property
    def stamp(self) -> str:
        """Changes with the file's content, as far as the server tells."""
        return digest_value([*self.url.identity(), self.size, self.head.version, digest_bytes(self.head.content)])

    @property
    def digest(self) -> str:
        """Identifies the file for a key. A file whose server names no version may have changed at any time."""
        return self.stamp if self.head.version else uuid.uuid4().hex

    def _attempt(self, start: int, end: int) -> Reply:
        answer = self._get(f"bytes={start}-{end - 1}")
        if not (span := re.fullmatch(r"bytes (\d+)-\d+/(\d+)", answer.span)) or int(span[1]) != start:
            raise R3NetError("its server sends other parts than those asked for; download it, and name the file")
        if len(answer.content) != min(end, int(span[2])) - start:
            raise Dropped("the answer is cut short")
        return answer

    def _fetch(self, start: int, end: int) -> Reply:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Dropped),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            wait=tenacity.wait_exponential(FIRST_PAUSE, LONGEST_PAUSE),
            reraise=True,
        )
        try:
            return retrying(self._attempt, start, end)
        except Dropped as error:
            cure = "check the URL and the connection, then repeat the command"
            raise MachineError(f"{self.name}: unreadable after {ATTEMPTS} tries ({error}); {cure}") from None
        except R3NetError as error:
            raise R3NetError(f"{self.name}: {error}") from None

    def part(self, start: int, end: int) -> bytes:
        """Empty after a failure."""
        if end <= len(self.head.content) or start >= self.size:
            return self.head.content[start:end]
        try:
            if not self.failure:
                answer = self._fetch(start, min(end, self.size))
                if answer.version == self.head.version and answer.span.endswith(f"/{self.size}"):
                    return answer.content
                self.failure = R3NetError(f"{self.name} changed during this run. Repeat the command.")
        except R3NetError as error:
            self.failure = error
        return b""

    def check(self) -> None:
        if self.failure:
            raise self.failure from None

    def open(self) -> rasterio.DatasetReader:
        try:
            with reading(self.name):
                return checked(rasterio.open(NAME, driver="GTiff", opener=_OneFile(self)), self.name)
        finally:
            self.check()


class _Reader(io.RawIOBase):
    def __init__(self, remote: Remote) -> None:
        self.remote, self.position = remote, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.position = offset + (0, self.position, self.remote.size)[whence]
        return self.position

    def readinto(self, buffer: Any) -> int:
        content = self.remote.part(self.position, self.position + len(buffer))
        buffer[: len(content)] = content
        self.position += len(content)
        return len(content)


class _OneFile(rasterio.abc.FileContainer):
    """A file system with nothing else in it, so that GDAL's search for side files asks no server."""

    def __init__(self, remote: Remote) -> None:
        self.remote = remote

    def open(self, path: str, mode: str = "r", **_: Any) -> io.BufferedReader:
        self.size(path)
        return io.BufferedReader(_Reader(self.remote), HEAD_BYTES)

    def size(self, path: str) -> int:
        if not self.isfile(path):
            raise FileNotFoundError(path)
        return self.remote.size

    def isfile(self, path: str) -> bool:
        return path == NAME

    def isdir(self, path: str) -> bool:
        return False

    def ls(self, path: str) -> list[str]:
        return [NAME]

    def mtime(self, path: str) -> int:
        return 0

    def rm(self, path: str) -> None:
        raise PermissionError(path)
