import numpy as np
import pytest

import feedline as fl
from feedline import transforms as T
from support.media import REPORTED

FOLDER = REPORTED / "image"


@pytest.mark.parametrize("name", ["depth_mm.png", "float.tif", "13_bands_16bit.tif"])
def test_geometry_keeps_a_files_values(name):
    values = np.atleast_3d(np.load(FOLDER / f"{name}.npy"))
    steps = T.Compose([T.Crop(3, 5, 11, 12), T.RandomHorizontalFlip(1), T.Pad(1)])
    ours = fl.decode_image(FOLDER / name, steps, mode="unchanged")
    assert ours.dtype == values.dtype
    np.testing.assert_array_equal(
        ours, np.pad(values[3:14, 5:17][:, ::-1], [(1, 1), (1, 1), (0, 0)])
    )


def test_instance_ids_as_a_mask():
    ids = np.load(FOLDER / "instance_ids.png.npy")
    request = fl.Annotated(
        fl.Image(np.zeros(ids.shape[:2], np.uint8)), mask=FOLDER / "instance_ids.png"
    )
    np.testing.assert_array_equal(fl.submit(request).result()["mask"], ids)
