"""Imports pyarrow, which is optional."""

from typing import Any


def import_pyarrow() -> Any:
    try:
        import pyarrow
    except ImportError as error:
        raise ImportError("Parquet needs pyarrow: pip install 'feedline[tables]'") from error
    return pyarrow
