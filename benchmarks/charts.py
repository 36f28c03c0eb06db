"""Draws the README's chart: feedline's speed over its peers', for each workload."""

from __future__ import annotations

import argparse
import json
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.pyplot as plt

type Table = dict[str, dict[str, float]]
HERE = Path(__file__).parent
FASTER, LEVEL, SLOWER = "#2166ac", "#888888", "#d6301f"
NOISE = 1.1  # a ratio nearer to 1 than this is a draw
NOTE = """\
First epochs, except *: CPU time on one thread. "Each read" is warm.
DALI, SPDL, TurboLoader, plain loops, datasets on text and torchcodec at * run
on their own. The other peers run in torch's DataLoader."""

# Each label's table, by group. A table's first row is the stock peer.
WORKLOADS = {
    "Images": {
        "ImageNet folder, float32": "ImageNet, float32",
        "ImageNet folder, uint8": "ImageNet, uint8",
        "SimCLR, two views": "SimCLR",
        "detection with masks": "detection",
        "segmentation, JPEG": "segmentation: 500x375 JPEG",
        "segmentation, large PNG": "segmentation: 2048x1024 PNG",
        "YOLO's mosaic": "mosaic",
        "diffusion, aspect buckets": "aspect buckets",
        "vision-language, Qwen": "Qwen's images",
    },
    "One import changed": {
        "hand-written dataset": "drop-in: hand-written",
        "timm": "drop-in: timm",
        "Hugging Face images": "drop-in: Hugging Face",
        "dataset on torchvision.io": "drop-in: torchvision.io",
    },
    "Video and audio": {
        "clips, 340x256": "clips: action_340x256",
        "clips, 720p, no B-frames": "clips: bigbuckbunny",
        "long MP4: each read *": "long: 16 frames of MP4",
        "long MP4: first read *": "long: 16 frames of MP4, first touch",
        "long MKV: first read *": "long: 16 frames of MKV, first touch",
        "speech, 16 kHz FLAC": "speech: FLAC",
        "speech, 48 kHz MP3": "speech: MP3",
    },
    "Storage": {
        "images in Parquet": "Parquet: images",
        "tar shards": "shards: local",
        "remote tar shards": "shards: remote",
        "remote files": "remote files",
    },
    "Text": {
        "text in Parquet": "Parquet: text",
        "tokenizing and packing": "packed text: tokenizers 1.0",
        "windows of a token file": "token windows",
    },
}


class Lead(NamedTuple):
    """How many times as fast as a peer feedline is."""

    peer: str
    ratio: float


def rates(table: Table) -> dict[str, float]:
    """Return each contender's speed, whether its table holds rates or times."""
    if "CPU ms" in table:  # they took turns in one process, and share a row
        times = table["CPU ms"]
        return {name: 1 / times[name] for name in times if name.startswith(("torchcodec", "feed"))}
    return {name: row.get("per second") or 1 / row["CPU ms"] for name, row in table.items()}


def stock_and_best(table: Table) -> tuple[Lead, Lead]:
    """Our other settings are no peers, and nor is a call alone, which loads nothing."""
    speeds = rates(table)
    leads = [
        Lead(name, speeds["feedline"] / speed)
        for name, speed in speeds.items()
        if not name.startswith("feedline") and not name.endswith("alone")
    ]
    return leads[0], min(leads, key=lambda lead: lead.ratio)


def draw_row(axes: Any, y: float, label: str, stock: Lead, best: Lead) -> None:
    colour = FASTER if best.ratio >= NOISE else SLOWER if best.ratio <= 1 / NOISE else LEVEL
    axes.barh(y, best.ratio - 1, 0.62, left=1, color=colour)
    if stock != best:
        axes.plot(stock.ratio, y, "D", color="black", markerfacecolor="white", markersize=4.5)
    place = {"y": y, "transform": axes.get_yaxis_transform(), "va": "center"}
    axes.text(-0.02, s=label, ha="right", **place)
    axes.text(1.15, s=times(best), ha="right", color=colour, weight="bold", **place)
    axes.text(1.17, s=short(best.peer), **place)
    if stock != best:
        axes.text(1.87, s=times(stock), ha="right", color="#555555", **place)
        axes.text(1.89, s=short(stock.peer), color="#555555", **place)


def times(lead: Lead) -> str:
    return f"{lead.ratio:.{1 if lead.ratio >= NOISE else 2}f}x"


def short(peer: str) -> str:
    """DataLoader goes without saying where a library is named with it."""
    return peer.removeprefix("DataLoader + ").replace(", from Arrow, +", " +")


def draw(results: dict[str, Table], path: Path) -> None:
    lines = sum(len(group) + 1.4 for group in WORKLOADS.values())
    figure, axes = plt.subplots(figsize=(4.4, 0.235 * lines))
    place = {"transform": axes.get_yaxis_transform(), "va": "center", "weight": "bold"}
    y, ratios = 0.0, [0.5, 2.0]
    for group, workloads in WORKLOADS.items():
        axes.text(-0.02, y, group, ha="right", **place)
        for label, title in workloads.items():
            stock, best = stock_and_best(results[title])
            draw_row(axes, y := y + 1, label, stock, best)
            ratios += [stock.ratio, best.ratio]
        y += 1.4
    axes.text(1.05, 0, "Bar: against the best peer", **place)
    axes.text(1.78, 0, "\N{WHITE DIAMOND} against the stock one", color="#555555", **place)
    axes.text(1 / 1.08, 0, "slower", ha="right", va="center", color=SLOWER, weight="bold")
    axes.text(1.08, 0, "feedline is faster", va="center", color=FASTER, weight="bold")
    axes.text(1.05, y - 0.3, NOTE, transform=place["transform"], color="#555555", va="top")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=2)
    axes.set(xlim=(min(ratios) / 1.2, max(ratios) * 1.2), ylim=(y - 0.7, -0.8), yticks=[])
    axes.xaxis.set_major_formatter(
        lambda ratio, _: f"{ratio:g}x" if ratio >= 1 else f"1/{1 / ratio:g}"
    )
    axes.set_xlabel("feedline's speed over the peer's,\non two CPU cores")
    axes.grid(axis="x", color="#e4e4e4")
    axes.set_axisbelow(True)
    axes.spines[["left", "top", "right"]].set_visible(False)
    unchanging = {"Date": None, "Creator": None} if path.suffix == ".svg" else None
    figure.savefig(path, bbox_inches="tight", metadata=unchanging)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=HERE / "results.json")
    parser.add_argument("--to", type=Path, default=HERE.parent / "docs/headline.svg")
    options = parser.parse_args()
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    draw(json.loads(options.results.read_text()), options.to)
