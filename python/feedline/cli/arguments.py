"""The options that several commands share."""

import argparse


def positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def add_data_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data",
        nargs="+",
        help="folders, files, manifests, shards, text or token files, as paths, patterns or URLs; "
        "or module:name of your source, dataset, Pipeline or DataLoader",
    )
    parser.add_argument("--column", help="the column of paths or of media, if it cannot be told")
    parser.add_argument(
        "--header", metavar="NAMES", help="for a manifest without one, such as path,frames,label"
    )
    parser.add_argument(
        "--text", action="store_true", help="take lines or rows as text, and follow no paths"
    )
    parser.add_argument("--dtype", help="of raw token files, such as uint16")
    parser.add_argument(
        "--length", type=positive_integer, default=1024, help="tokens in a window (default: 1024)"
    )


def add_transform_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--transform",
        metavar="MODULE:NAME",
        help="for images and clips: a transform of feedline's, torchvision's or timm's",
    )
