import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline import transforms as T
from support.media import encode

BOX = [30, 20, 70, 44]
MASK = np.zeros((64, 96), np.uint8)
MASK[20:44, 30:70] = 7
PIXELS = np.repeat((MASK * 30)[..., None], 3, -1)
GEOMETRY = [
    T.Pad(5),
    T.RandomResizedCrop((50, 60), (0.6, 1)),
    T.RandomHorizontalFlip(),
    T.RandomVerticalFlip(),
]


def palette_png(mask):
    image = Image.fromarray(mask).convert("P")
    image.putpalette(np.random.default_rng(0).integers(0, 256, 768, np.uint8).tobytes())
    return encode(image, "PNG")


@pytest.mark.parametrize(
    "rotation", [[], [T.RandomRotation(40, expand=True)]], ids=["upright", "rotated"]
)
@pytest.mark.parametrize("seed", range(20))
def test_labels_follow_the_picture(seed, rotation):
    transform = T.Compose([T.ColorJitter(0.1), *GEOMETRY, *rotation, T.ToTensor()])
    request = fl.Annotated(
        fl.Image(PIXELS, transform, seed=seed),
        boxes=[BOX],
        keypoints=[(50, 32)],
        mask=palette_png(MASK),
    )
    result = fl.submit(request).result()
    mask = result["mask"]
    assert set(np.unique(mask)) == {0, 7}
    assert ((result["image"][0] > 0.4) != (mask == 7)).mean() < 0.01
    rows, columns = np.nonzero(mask)
    np.testing.assert_allclose(
        result["boxes"][0], [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=2
    )
    x, y = result["keypoints"][0]
    assert mask[int(y), int(x)] == 7


def test_a_batch_pads_boxes_and_keeps_those_cropped_away():
    image = fl.Image(PIXELS, T.CenterCrop(20))
    samples = [fl.Annotated(image, boxes=boxes, mask=MASK) for boxes in ([], [BOX, [0, 0, 5, 5]])]
    (batch,) = fl.Pipeline(samples).batch(2)
    assert batch["boxes_count"].tolist() == [0, 2]
    assert batch["boxes"].tolist() == [[[0] * 4] * 2, [[0, 0, 20, 20], [0, 0, 0, 0]]]
    assert batch["mask"].shape == (2, 20, 20)


def test_a_mask_that_does_not_fit(tmp_path):
    def decode(mask):
        return fl.submit(fl.Annotated(fl.Image(PIXELS), mask=mask)).result()

    with pytest.raises(fl.DecodeError, match="96x63, but the picture is 96x64"):
        decode(MASK[1:])
    with pytest.raises(fl.DecodeError, match="palette"):
        decode(encode(PIXELS, "PNG"))
    with pytest.raises(FileNotFoundError, match=r"absent\.png"):
        decode(tmp_path / "absent.png")
