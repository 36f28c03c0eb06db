"""A thread-based data loader for training AI models."""

import importlib.util
import logging
import typing

from feedline import transforms
from feedline.decoding.annotated import Annotated
from feedline.decoding.audio import Audio, decode_audio, probe_audio
from feedline.decoding.image import Image, decode_image, probe_image
from feedline.decoding.indexes import set_index_memory
from feedline.decoding.jpeg import set_jpeg_options
from feedline.decoding.limits import get_limits, set_limits
from feedline.decoding.npy import decode_npy
from feedline.decoding.proxy import Proxy
from feedline.decoding.reader import VideoReader
from feedline.decoding.stream import read_video
from feedline.decoding.video import Video, decode_video, probe_video
from feedline.errors import DecodeError, StorageError
from feedline.jobs.submit import submit
from feedline.jobs.threads import get_num_threads, set_num_threads
from feedline.pipeline.pipeline import Pipeline
from feedline.printable import make_record_printable
from feedline.sources.folder import ImageFolder, VideoFolder
from feedline.sources.manifest.manifest import Manifest
from feedline.sources.mix import Mix
from feedline.sources.parquet.parquet_shards import ParquetShards
from feedline.sources.protocol import Source
from feedline.sources.shards.tar_shards import TarShards
from feedline.sources.text import TextLines
from feedline.sources.tokens import TokenWindows
from feedline.storage.settings import set_cache, set_storage_options

if typing.TYPE_CHECKING:
    from feedline.torch.loader import DataLoader as DataLoader

__version__ = "0.2.0"

logging.getLogger("feedline").addFilter(make_record_printable)

__all__ = [
    "Annotated",
    "Audio",
    "DecodeError",
    "Image",
    "ImageFolder",
    "Manifest",
    "Mix",
    "ParquetShards",
    "Pipeline",
    "Proxy",
    "Source",
    "StorageError",
    "TarShards",
    "TextLines",
    "TokenWindows",
    "Video",
    "VideoFolder",
    "VideoReader",
    "decode_audio",
    "decode_image",
    "decode_npy",
    "decode_video",
    "get_limits",
    "get_num_threads",
    "probe_audio",
    "probe_image",
    "probe_video",
    "read_video",
    "set_cache",
    "set_index_memory",
    "set_jpeg_options",
    "set_limits",
    "set_num_threads",
    "set_storage_options",
    "submit",
    "transforms",
]


def __getattr__(name: str) -> typing.Any:
    """`DataLoader` needs torch, so it is imported on first use, and is not in `__all__`."""
    if name != "DataLoader":
        raise AttributeError(f"module 'feedline' has no attribute {name!r}")
    from feedline.torch.loader import DataLoader

    return DataLoader


def __dir__() -> list[str]:
    """Without torch, `DataLoader` is left out, since `help` reads every listed name."""
    return [*globals(), *["DataLoader"] * (importlib.util.find_spec("torch") is not None)]
