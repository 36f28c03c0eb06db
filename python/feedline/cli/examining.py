"""Decodes one file whole, and says what it is and what 8-bit RGB would lose of it."""

import re
from typing import Any, NamedTuple

from feedline import transforms as T
from feedline.arrays.dtypes import Array
from feedline.cli.contents import Content, subject_of
from feedline.decoding.audio import decode_audio, probe_audio
from feedline.decoding.image import decode_image, probe_image
from feedline.decoding.video import decode_video, probe_video
from feedline.errors import DecodeError
from feedline.storage.media import is_url
from feedline.storage.reading import read_whole

# Damage anywhere in a file is found whatever the crop, and a small one needs no memory.
SPECK = T.CenterCrop(1)
_AS_STORED = 'mode="unchanged"'
_DEEP_PIXELS = re.compile(r"(?<!rgb565)(?<!rgb555)(?<!rgb444)(?<!bgr565)(?<!bgr555)[lb]e$")
_WITH_ALPHA = re.compile(r"^(yuva|gbrap|ya\d|rgba|bgra|argb|abgr)")


class Facts(NamedTuple):
    format: str
    size: str | None = None
    loss: str | None = None


def examine(content: Content) -> Facts:
    subject = content.request and subject_of(content.request)
    if getattr(subject, "pixel_shape", None) or getattr(subject, "is_list", None):
        return Facts("list of frames" if content.kind == "video" else "pixels")
    source = read_whole(content.source).data if is_url(content.source) else content.source
    if content.kind == "audio":
        decode_audio(source, channels=1)
        audio = probe_audio(source)
        return Facts(audio.codec, f"{audio.channels} channels at {audio.sample_rate} Hz")
    facts = _examine_image(source) if content.kind == "image" else _examine_video(source)
    mode = "unchanged" if getattr(subject, "unchanged", None) else getattr(subject, "mode", "RGB")
    is_kept = mode == "unchanged" or (mode, facts.loss) == ("RGBA", "transparency")
    return facts._replace(loss=None) if is_kept else facts


def _examine_video(source: Any) -> Facts:
    decode_video(source, SPECK)
    video = probe_video(source)
    is_richer = _DEEP_PIXELS.search(video.pixel_format) or _WITH_ALPHA.match(video.pixel_format)
    loss = f"{'HDR ' * video.hdr}video in {video.pixel_format}" if is_richer or video.hdr else None
    return Facts(video.codec, f"{video.width}x{video.height}", loss)


def _examine_image(source: Any) -> Facts:
    image = probe_image(source)
    facts = Facts(image.format, f"{image.width}x{image.height}")
    if image.format == "JPEG":  # which holds no more than RGB shows
        decode_image(source, SPECK)
        return facts
    try:
        stored = decode_image(source, mode="unchanged")
    except DecodeError:  # its bands may be over a limit that its colours are within
        decode_image(source, None if image.format == "JPEG2000" else SPECK)
        return facts
    is_plain = stored.dtype == "uint8" and stored.shape[2] <= 4
    if is_plain and image.format not in ("TIFF", "JPEG2000"):
        return facts._replace(loss="transparency" if _is_transparent(stored) else None)
    bands = f"{stored.shape[2]} band{'s' * (stored.shape[2] > 1)} of {stored.dtype}"
    try:
        decode_image(source, SPECK)
    except DecodeError as error:
        if _AS_STORED not in str(error):
            raise
        return Facts(f"{image.format} with {_AS_STORED}", facts.size, bands)
    return facts if is_plain and not _is_transparent(stored) else facts._replace(loss=bands)


def _is_transparent(stored: Array) -> bool:
    return stored.shape[2] in (2, 4) and bool(stored[..., -1].min() < 255)
