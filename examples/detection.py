"""Loads COCO with large-scale jitter and instance masks: detection.py IMAGES ANNOTATIONS.json"""

import sys
from pathlib import Path

from pycocotools.coco import COCO

import feedline as fl
from feedline import transforms as T

folder, coco = Path(sys.argv[1]), COCO(sys.argv[2])
jitter = [T.ScaleJitter(1024, (0.1, 2.0)), T.PadToSize(1024, fill=114), T.RandomCrop(1024)]
train = T.Compose([*jitter, T.RandomHorizontalFlip(), T.SanitizeBoundingBoxes(), T.ToTensor()])


def annotated(image_id: int) -> fl.Annotated:
    found = [each for each in coco.imgToAnns[image_id] if not each["iscrowd"]]
    return fl.Annotated(
        # COCO's annotations are of the pixels as stored.
        fl.Image(folder / coco.imgs[image_id]["file_name"], train, exif_orientation=False),
        boxes=[(x, y, x + w, y + h) for x, y, w, h in (each["bbox"] for each in found)],
        labels=[each["category_id"] for each in found],
        mask=[coco.annToMask(each) for each in found],
    )


loader = fl.Pipeline(sorted(coco.imgs), shuffle=True).map(annotated).batch(2).to("cpu")
for batch in loader:
    # The form that torchvision's Mask R-CNN takes.
    targets = [
        {"boxes": boxes[:count], "labels": labels[:count], "masks": masks[:count]}
        for boxes, labels, masks, count in zip(
            batch["boxes"], batch["labels"], batch["mask"], batch["boxes_count"], strict=True
        )
    ]
    print(tuple(batch["image"].shape), [each["labels"].tolist() for each in targets])
