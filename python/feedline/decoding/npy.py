"""NumPy's own file format."""

import io
import math
import tokenize
from typing import Any

import numpy as np

from feedline.arrays.dtypes import Array
from feedline.errors import DecodeError
from feedline.storage.media import Media, normalize_source, source_name
from feedline.storage.reading import open_file

LONGEST_HEADER = 1 << 14
_LONGEST_IN_NUMPY = 10_000
_PREFIX_BYTES = 12  # the signature, the version and the header's length


def decode_npy(source: Media) -> Array:
    """Return the array in a .npy file. Bytes are viewed, not copied, and objects are refused."""
    data = source = normalize_source(source)
    if isinstance(source, str):
        with open_file(source) as file:
            if file.seekable():
                _check_header_length(file.read(_PREFIX_BYTES), source_name(source))
                file.seek(0)
            data = file.read()
    view = memoryview(data).cast("B")
    shape, is_fortran, dtype, start = npy_header(view, len(view), source_name(source))
    return np.frombuffer(view[start:], dtype).reshape(shape, order="F" if is_fortran else "C")


def npy_header(
    start: Any, size: int, name: str
) -> tuple[tuple[int, ...], bool, np.dtype[Any], int]:
    """Return the shape, whether it is in Fortran's order, the type, and where the values begin."""
    _check_header_length(bytes(start[:_PREFIX_BYTES]), name)
    header = io.BytesIO(start[:LONGEST_HEADER])
    formats = np.lib.format
    try:
        is_first = formats.read_magic(header) == (1, 0)
        read = formats.read_array_header_1_0 if is_first else formats.read_array_header_2_0
        shape, is_fortran, dtype = read(header)
        if min(shape, default=0) < 0 or size - header.tell() != math.prod(shape) * dtype.itemsize:
            raise ValueError("its size does not match its header")
        np.broadcast_to(np.frombuffer(b"", dtype), (*shape, 0))  # refuses objects, and wild shapes
    except (ValueError, TypeError, SyntaxError, tokenize.TokenError) as error:
        raise DecodeError(f"{name}: not a readable .npy file: {error}") from None
    return shape, is_fortran, dtype, header.tell()


def _check_header_length(prefix: bytes, name: str) -> None:
    """NumPy has this limit too, but it would take a header that is cut off here for a short one."""
    length = int.from_bytes(prefix[8:10] if prefix[6:7] == b"\1" else prefix[8:12], "little")
    if prefix.startswith(b"\x93NUMPY") and length > _LONGEST_IN_NUMPY:
        cause = f"its header is over the limit of {_LONGEST_IN_NUMPY:,} bytes"
        raise DecodeError(f"{name}: not a readable .npy file: {cause}")
