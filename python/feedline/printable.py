"""Makes text from the data safe to show, so that a name cannot forge a line or steer a terminal."""

import logging
import re

# Joiners are not among them: Persian, Indic scripts and emoji are spelt with those.
_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028\u2029"  # controls, and the ends of lines
    r"\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069"  # the direction of writing
    r"\u200b\u2060-\u2065\u206a-\u206f\ufeff\ufff9-\ufffb"  # invisible
    r"\ud800-\udfff]"  # the bytes of a name that could not be decoded
)


def printable(text: object) -> str:
    """Return one line, with such characters as Python's escapes. A second call changes nothing."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def make_record_printable(record: logging.LogRecord) -> bool:
    """A filter for the library's logger, through which all its records pass."""
    if (shown := printable(message := record.getMessage())) != message:
        record.msg, record.args = shown, ()
    return True
