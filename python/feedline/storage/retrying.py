"""Tries remote calls again, and raises errors that name the source and hold no secret."""

import errno
import logging
import os
import random
import time
from collections.abc import Callable
from typing import Any

from feedline.errors import StorageError
from feedline.storage.media import redact
from feedline.storage.settings import settings

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0
# The Hub counts requests in windows of five minutes.
_LONGEST_WAIT = 330

_log = logging.getLogger("feedline")
_jitter = random.Random()  # not the global one, which is the user's to seed
_quiet_until = 0.0


class RequestError(StorageError):
    def __init__(self, url: str, cause: str, status: int | None = None) -> None:
        super().__init__(f"{redact(url)}: {cause}")
        self._url, self.cause, self.status = redact(url), cause, status

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._url, self.cause, self.status), vars(self)


class RefusedError(RequestError, PermissionError):
    """An expired key refuses every sample, so this counts as an outage too."""


class MissingError(RequestError, FileNotFoundError):
    """A whole repository or revision is missing, which is no one sample's fault."""


class HiddenError(RefusedError, MissingError):
    """It is missing or private, and the server does not say which."""


class Fault(Exception):
    """Why one try failed, in words that hold no secret.

    `kind` is the error to raise in the end, and `wait` the seconds that the server asks for.
    """

    def __init__(
        self,
        cause: str,
        *,
        is_transient: bool = False,
        kind: type[OSError] = RequestError,
        status: int | None = None,
        wait: float = 0,
    ) -> None:
        super().__init__(cause)
        self.cause, self.is_transient, self.kind = cause, is_transient, kind
        self.status, self.wait = status, wait

    def error(self, url: str, remark: str = "") -> OSError:
        """Raise it outside `except`: a fault's context can quote a signed URL or a reply."""
        if issubclass(self.kind, RequestError):
            return self.kind(url, self.cause + remark, self.status)
        return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), redact(url))


def wrong_range() -> Fault:
    return Fault("the server sent other bytes than were asked for", is_transient=True)


def with_retries[Result](url: str, call: Callable[..., Result], *arguments: Any) -> Result:
    tries = 0
    while True:
        tries += 1
        try:
            return call(*arguments)
        except Fault as fault:
            error, wait = _final_error(url, fault, tries), fault.wait
        if error is not None:
            raise error
        backoff = min(_FIRST_PAUSE * 2 ** min(tries - 1, 10), _LONGEST_PAUSE)
        _announce(url, wait)
        time.sleep(wait + backoff * _jitter.uniform(0.5, 1))


def _final_error(url: str, fault: Fault, tries: int) -> OSError | None:
    """Return None while another try may help."""
    if not fault.is_transient:
        return fault.error(url)
    if fault.wait > _LONGEST_WAIT:
        return fault.error(url, f", and the server asks to wait {fault.wait:.0f} s")
    return fault.error(url, f", after {tries} tries") if tries > settings.retries else None


def _announce(url: str, wait: float) -> None:
    """A long wait would look like a hang. Of the threads that share it, one speaks."""
    global _quiet_until
    if wait > settings.timeout and time.monotonic() > _quiet_until:
        _quiet_until = time.monotonic() + wait
        _log.warning("%s: waiting %.0f s, as the server asks", redact(url), wait)
