"""URLs, which may hold a password or a signature. Those stay inside a `SecretUrl`, and out of all text."""

import re
from collections.abc import Iterator
from typing import ClassVar
from urllib.parse import parse_qsl

# A path made of a URL has lost a slash.
IN_TEXT = re.compile(
    r"""\b(?:[a-z][a-z0-9+.-]+://|(?:https?|ftps?|s3|gs|rtsps?):/)[^\s"']*[^\s"'.,:;)]""", re.IGNORECASE
)
# These only grant access, so a link that is signed anew still names the same file. The others are Azure's.
SIGNING = re.compile(
    r"x-(amz|goog)-.*|signature|expires|awsaccesskeyid|googleaccessid|key-pair-id|policy", re.IGNORECASE
)
SIGNING_WITH_SIG = re.compile(r"sig|s[eprstv]|s[ir]t|si|sip|spr|sdd|sk[a-z]+")


def is_url(text: str) -> bool:
    return bool(re.match(r"[a-z][a-z0-9+.-]+://", text, re.IGNORECASE))


def _parts(url: str) -> tuple[str, str]:
    """Gives its place, without a user or a password, and its query."""
    scheme, rest = re.split("(?<=/)(?!/)", url, maxsplit=1)
    has_password = re.match(r"[^/?#:\[]*:(?!\d*(?:[/?#]|$))", rest)  # which may hold any character
    rest = rest.rpartition("@")[2] if has_password else re.sub(r"^[^/?#]*@", "", rest)
    if scheme.lower().startswith("s3:"):  # its keys may have ? and #
        return scheme + rest, ""
    place, _, query = rest.partition("#")[0].partition("?")
    return scheme + place, query


def without_secrets(url: str) -> str:
    """Keeps a query only if it is one plain id, as Google Drive's is."""
    if not (is_url(url) or IN_TEXT.match(url)):
        return url
    place, query = _parts(url)
    return f"{place}?{query}" if re.fullmatch(r"id=[\w.-]+", query) else place


def scrubbed(text: str) -> str:
    """Takes the secrets out of every URL in a text."""
    return IN_TEXT.sub(lambda url: without_secrets(url[0]), text)


class SecretUrl:
    """Its text is a stand-in, which is safe in task ids, logs and files. Only `secret` is the URL itself.

    A stand-in means something only in this process, and in those that the object is pickled to.
    """

    known: ClassVar[dict[str, "SecretUrl"]] = {}

    def __init__(self, secret: str, stand_in: str) -> None:
        self.secret, self.stand_in = secret, stand_in
        self.known[stand_in] = self

    @classmethod
    def of(cls, text: str) -> "SecretUrl":
        """`text` is a URL, or the stand-in of one."""
        if found := next((url for url in cls.known.values() if text in (url.secret, url.stand_in)), None):
            return found
        name = without_secrets(text)
        return cls(text, name if name == text else f"{name}#secret-{len(cls.known)}")

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return SecretUrl, (self.secret, self.stand_in)

    def __repr__(self) -> str:
        return self.stand_in

    @property
    def name(self) -> str:
        return self.stand_in.partition("#secret-")[0]

    def identity(self) -> Iterator[object]:
        """Gives all that says which file is meant. It is for a digest, since it may hold a token."""
        place, query = _parts(self.secret)
        yield place
        fields = parse_qsl(query, keep_blank_values=True)
        for name, value in fields:
            if not (SIGNING.fullmatch(name) or ("sig" in dict(fields) and SIGNING_WITH_SIG.fullmatch(name))):
                yield name, value


def concealed(text: str) -> str:
    """Puts a stand-in for a text that is a URL, or for each URL in it."""
    if is_url(text.strip()):
        return str(SecretUrl.of(text.strip()))
    return IN_TEXT.sub(lambda url: str(SecretUrl.of(url[0])), text)
