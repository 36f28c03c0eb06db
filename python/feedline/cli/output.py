"""Writes to the terminal, or to a pipe whose reader may leave early."""

import os
from typing import TextIO


def write(stream: TextIO, text: str, end: str = "\n") -> None:
    """A reader that has gone, as under `head`, changes neither the work nor the exit code."""
    try:
        print(text, end=end, file=stream, flush=True)
    except BrokenPipeError:  # Python would try again at exit
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
