"""How every download is tried again, and how its failure is worded."""

from collections.abc import Callable
from typing import TypeVar

from r3net.artifacts.errors import R3NetError

Result = TypeVar("Result")
TEMPORARY = (408, 429, 500, 502, 503, 504)
TRIES, FIRST_PAUSE = 5, 0.4  # seconds; each pause is twice the last


def _status(error: BaseException | None) -> int | None:
    """Finds the server's answer, under however many libraries' errors."""
    if error is None:
        return None
    return getattr(getattr(error, "response", None), "status_code", None) or _status(error.__cause__)


def is_busy(error: BaseException) -> bool:
    return _status(error) in TEMPORARY


def may_pass(error: BaseException) -> bool:
    """A busy server may, and so may a broken connection. An error of this machine has a number."""
    is_ours = isinstance(error, R3NetError | ValueError) or getattr(error, "errno", None) is not None
    return is_busy(error) or (_status(error) is None and isinstance(error, Exception) and not is_ours)


def retried(download: Callable[[], Result], when: Callable[[BaseException], bool] = may_pass) -> Result:
    import tenacity

    stop, wait = tenacity.stop_after_attempt(TRIES), tenacity.wait_exponential(FIRST_PAUSE)
    return tenacity.Retrying(retry=tenacity.retry_if_exception(when), stop=stop, wait=wait, reraise=True)(download)


def cause_of(error: BaseException) -> str:
    """An HTTP library's own words would quote the URL's query."""
    if status := _status(error):
        return f"the server answers {status}"
    error = error.__cause__ or error
    return getattr(error, "strerror", None) or type(error).__name__
