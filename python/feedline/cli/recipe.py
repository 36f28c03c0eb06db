"""What is done to a sample: the user's transform, or else the usual one for training."""

import argparse
from typing import Any

from feedline import transforms as T
from feedline.cli.contents import Content, subject_of
from feedline.cli.data import Data
from feedline.cli.references import resolve
from feedline.decoding.annotated import Annotated
from feedline.decoding.audio import Audio
from feedline.decoding.image import Image
from feedline.decoding.video import Video
from feedline.jobs.request import Request
from feedline.transforms.base import checked_transform

CLIP_FRAMES = 8
_TRANSFORM_ADVICE = (
    "--transform takes a transform of feedline's, torchvision's or timm's, or a function that "
    "returns one. Apply a function of an image in your dataset, or in a Pipeline's map after "
    "decode(), and give that as DATA"
)


def augmentation(size: int) -> list[T.Transform]:
    return [T.RandomResizedCrop(size), T.RandomHorizontalFlip()]


class Recipe:
    """`given` is the object that --transform names. It replaces a sample's own transform.

    `usual` is for samples that have neither.
    """

    def __init__(
        self, options: argparse.Namespace, data: Data, usual: T.Transform | None = None
    ) -> None:
        self.given: Any = None
        self._usual, self._chosen = usual, None
        if options.transform is None:
            return
        if data.loader is not None or data.first().kind not in ("image", "video"):
            raise ValueError(
                "--transform is for images and clips that are not decoded yet: a Pipeline, a "
                "DataLoader and a dataset that decodes apply their own"
            )
        self.given = resolve(options.transform, _TRANSFORM_ADVICE)
        try:
            self._chosen = checked_transform(self.given, of_clip=True)
        except Exception as error:
            raise ValueError(f"{options.transform}: {error}") from error

    def is_usual(self, content: Content) -> bool:
        return self._chosen is None and content.request is None

    def request(self, content: Content) -> Request:
        if (own := content.request) is not None:
            if content.kind == "audio":
                return own
            subject = subject_of(own)
            # The usual transform is for 8-bit colour.
            is_colour = getattr(subject, "mode", "RGB") == "RGB" and not getattr(
                subject, "unchanged", False
            )
            usual = self._usual if is_colour else None
            return _with_transform(own, self._chosen or subject.transform or usual)
        if content.kind == "audio":
            return Audio(content.source, sample_rate=16000, channels=1, start="random", duration=5)
        transform = self._chosen or self._usual
        if content.kind == "video":
            return Video(content.source, transform, frames=CLIP_FRAMES, stride=4, start="random")
        return Image(content.source, transform)


def _with_transform(request: Request, transform: T.Transform | None) -> Request:
    first, *rest = request._options
    first = (transform, *first[1:]) if isinstance(request, Annotated) else transform
    changed = object.__new__(type(request))
    changed._describe(request.source, request.seed, (first, *rest))
    return changed
