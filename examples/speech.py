"""Spectrograms of speech, batched by length: speech.py MANIFEST, with `path` and `text` columns."""

import sys
from typing import Any

import torch

import feedline as fl

manifest = fl.Manifest(sys.argv[1], types={"text": str})


def request(row: dict[str, Any]) -> tuple[fl.Audio, str]:
    return fl.Audio(manifest.resolve(row["path"]), sample_rate=16000, channels=1), row["text"]


def seconds(sample: tuple[fl.Audio, str]) -> float:
    """A column of durations would spare this look at the file."""
    return fl.probe_audio(sample[0].source).duration


# Recordings of like length go together, in batches of at most 200 seconds with their padding.
samples = fl.Pipeline(manifest, shuffle=True, on_error="skip").map(request)
loader = samples.batch(64, cost=seconds, budget=200).to("cpu")

for (audio, lengths), texts in loader:
    spectrogram = torch.stft(
        audio[:, 0], 400, 160, window=torch.hann_window(400), return_complex=True
    )
    is_real = torch.arange(spectrogram.shape[-1]) * 160 < lengths[:, None]
    print(
        f"{len(texts)} recordings, {tuple(spectrogram.shape)}, {is_real.float().mean():.0%} "
        "not padding"
    )
