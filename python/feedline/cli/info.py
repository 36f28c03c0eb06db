"""Print versions, codecs, the SIMD level, threads and CUDA status."""

__lazy_modules__ = ["importlib.metadata"]

import argparse
import importlib.metadata
import platform
from typing import Any

import feedline
from feedline import _native
from feedline.storage.settings import disk_cache

_PACKAGES = (
    *("numpy", "torch", "torchvision", "pillow", "obstore", "botocore", "huggingface_hub"),
    *("pycurl", "pyarrow", "tokenizers", "ml_dtypes"),
)
_IMAGE = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "JPEG2000", "PPM")
_VIDEO = (
    *("h264", "hevc", "vp8", "vp9", "libdav1d", "mpeg4", "mpeg2video", "mjpeg", "prores", "ffv1"),
    *("dnxhd", "cfhd", "qtrle", "dvvideo", "huffyuv", "utvideo", "rawvideo", "mpeg1video", "h263"),
    *("flv", "theora", "vc1", "wmv3"),
)
_AUDIO = (
    *("pcm_s16le", "flac", "mp3float", "aac", "opus", "vorbis", "alac", "ac3", "eac3", "mp2"),
    *("wavpack", "wmav2", "amrnb", "amrwb", "gsm", "gsm_ms", "speex", "g722", "pcm_alaw"),
    *("pcm_mulaw", "adpcm_ima_wav", "adpcm_ms"),
)
_COMMON_NAMES = {
    "libdav1d": "av1",
    "pcm_s16le": "pcm",
    "mp3float": "mp3",
    "amrnb": "amr_nb",
    "amrwb": "amr_wb",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none of its own."""


def run(options: argparse.Namespace) -> dict[str, Any]:
    decoders, cache = _native.decoder_names(), disk_cache()
    return {
        "feedline": feedline.__version__,
        "python": platform.python_version(),
        **{name: _version(name) for name in _PACKAGES},
        "ffmpeg": "{} ({})".format(*_native.ffmpeg_version()),
        "libjpeg-turbo": _native.jpeg_version(),
        "image_formats": list(_IMAGE),
        "video_codecs": [_COMMON_NAMES.get(name, name) for name in _VIDEO if name in decoders],
        "audio_codecs": [_COMMON_NAMES.get(name, name) for name in _AUDIO if name in decoders],
        "decoders": len(decoders),
        "simd": _native.simd_target(),
        "own_huffman": _native.uses_own_huffman(),
        "threads": feedline.get_num_threads(),
        "disk_cache": cache and cache.directory,
        "cuda": _cuda_status(),
    }


def _version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def _cuda_status() -> str:
    try:
        import torch
    except ImportError:
        return "unavailable: torch is not installed"
    if not torch.cuda.is_available():
        return "unavailable: torch sees no GPU"
    return ", ".join(map(torch.cuda.get_device_name, range(torch.cuda.device_count())))


def describe(report: dict[str, Any]) -> list[str]:
    def text(value: Any) -> str:
        return (
            " ".join(value) if isinstance(value, list) else "none" if value is None else str(value)
        )

    total = f"{report['decoders']} in FFmpeg in all; the codecs above are the common ones"
    return [
        f"{name if name in _PACKAGES else name.replace('_', ' '):17}{text(value)}"
        for name, value in (report | {"decoders": total}).items()
    ]
