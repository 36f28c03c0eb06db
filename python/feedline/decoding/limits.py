"""The adjustable limits that keep a hostile or broken file from exhausting the machine."""

from feedline import _native, checks
from feedline.inheritance import record_setting

_NAMES = ("max_pixels", "max_jpeg_scans", "max_output_bytes")


def set_limits(
    *,
    max_pixels: int | None = None,
    max_jpeg_scans: int | None = None,
    max_output_bytes: int | None = None,
) -> None:
    """Change limits for the whole process. A file past one raises `DecodeError`.

    `max_pixels` bounds one image or frame, `max_jpeg_scans` the scans of a progressive JPEG,
    and `max_output_bytes` what one request decodes to, or `batch` pads to.
    """
    for name, value in zip(_NAMES, (max_pixels, max_jpeg_scans, max_output_bytes), strict=True):
        if value is not None:
            setattr(_native.limits(), name, checks.integer(name, value, 1, 2**63 - 1))
    record_setting(set_limits, **get_limits())


def get_limits() -> dict[str, int]:
    """Return the current limits, as keyword arguments for `set_limits`."""
    return {name: getattr(_native.limits(), name) for name in _NAMES}
