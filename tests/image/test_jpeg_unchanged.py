import io

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline import transforms as T
from support.media import encode, picture


def saved_as(mode, height, width):
    pixels = picture(height, width, channels=len(mode))
    return encode(Image.frombytes(mode, (width, height), pixels.tobytes()), quality=92)


def as_ycck(data):
    """The same coded data, which Adobe's marker now calls YCCK."""
    at = data.index(b"Adobe") + 11
    return data[:at] + b"\2" + data[at + 1 :]


FILES = {mode: saved_as(mode, 200, 264) for mode in ("L", "RGB", "CMYK")}
FILES["YCCK"] = as_ycck(FILES["CMYK"])


@pytest.mark.parametrize("kind", FILES)
def test_unchanged_gives_pillows_bands(kind):
    image = Image.open(io.BytesIO(FILES[kind]))
    expected = np.atleast_3d(image)

    def decode(transform=None):
        return fl.decode_image(FILES[kind], transform, mode="unchanged")

    np.testing.assert_array_equal(decode(), expected)
    np.testing.assert_array_equal(decode(T.CenterCrop((40, 64))), expected[80:120, 100:164])
    reduced = Image.open(io.BytesIO(FILES[kind]))
    reduced.draft(None, (66, 50))  # as we do, while twice the size remains
    small = np.atleast_3d(reduced.resize((33, 25), Image.BILINEAR)).astype(int)
    np.testing.assert_allclose(decode(T.Resize((25, 33))), small, atol=1)
