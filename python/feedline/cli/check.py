"""Decode everything. List bad files with causes, what is passed over or lost, formats and sizes."""

import argparse
import collections
import contextlib
from typing import Any

from feedline.cli.arguments import add_data_arguments, add_transform_argument, positive_integer
from feedline.cli.batches import size_of_batch
from feedline.cli.contents import MEDIA, Content
from feedline.cli.data import Data, bad_file, bad_lines
from feedline.cli.examining import Facts, examine
from feedline.cli.loaders import is_batched, running
from feedline.cli.opening import open_data
from feedline.cli.progress import Progress
from feedline.cli.recipe import Recipe
from feedline.cli.sorting import LabelOrder
from feedline.cli.tally import Tally, tally_lines
from feedline.jobs.job import decode_here
from feedline.jobs.threads import get_num_threads
from feedline.pipeline.failures import is_outage
from feedline.storage.media import is_url, source_name

_REMOTE_READS = 32


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_arguments(parser)
    add_transform_argument(parser)
    parser.add_argument("--limit", type=positive_integer, help="stop after so many samples")


def run(options: argparse.Namespace) -> dict[str, Any]:
    data = open_data(options)
    checker = _Checker(Recipe(options, data), options.limit)
    if data.source is None:
        checker.check_loader(data.loader)
    else:
        threads = max(get_num_threads(), _REMOTE_READS * any(map(is_url, options.data)))
        checker.check_sources(data.unmixed(), threads)
        if data.loader is not None and not checker.bad:  # for its workers and its collate_fn
            next(iter(data.loader), None)
    for each in data.unread():
        checker.passed_over.add(each.source, each.name)
    return checker.report()


class _Checker:
    def __init__(self, recipe: Recipe, limit: int | None) -> None:
        self._recipe, self._limit = recipe, limit
        self.bad: list[dict[str, str]] = []
        self.passed_over, self._losses = Tally(), Tally()
        self._formats: collections.Counter[str] = collections.Counter()
        self._sizes: collections.Counter[str] = collections.Counter()
        self._sorted: list[dict[str, Any]] = []
        self._token_ids: list[int] = []
        self._has_files = False

    def check_sources(self, parts: list[Data], threads: int) -> None:
        total = sum(len(part.source) for part in parts)
        total, done = min(total, self._limit or total), 0
        with Progress("checking", total) as progress:
            for part in parts:
                order, end = LabelOrder(), min(done + len(part.source), total)
                samples = part.visit(self._examine, threads, self.bad, end - done)
                with contextlib.closing(samples):
                    for findings in samples:
                        for content, finding in findings:
                            self._record(content, finding)
                        order.add(next((each.label for each, _ in findings if each.label), ""))
                        progress.update(done := done + 1)
                done = end  # with those that could not be loaded
                if getattr(part.source, "shuffle_by", None) == "block" and (
                    runs := order.finding()
                ):
                    self._sorted.append({"first_shard": source_name(part.source.urls[0]), **runs})
            progress.update(total)

    def check_loader(self, loader: Any) -> None:
        with Progress("checking", self._limit, " samples") as progress:
            with running(loader, self.bad, once=True) as items:
                for item in items:
                    self._formats["samples"] += size_of_batch(item) if is_batched(loader) else 1
                    progress.update(done := self._formats.total())
                    if self._limit and done >= self._limit:
                        break
            progress.update(self._formats.total() + len(self.bad))  # which are listed only now

    def _examine(self, contents: list[Content]) -> list[tuple[Content, Facts | Exception | None]]:
        # The pipeline would decode a request that it found in the result.
        return [(each._replace(request=None), self._facts_of(each)) for each in contents]

    def _facts_of(self, content: Content) -> Facts | Exception | None:
        try:
            if content.kind in MEDIA:
                facts = examine(content)
                if not self._recipe.is_usual(content):
                    decode_here(self._recipe.request(content))
                return facts
            if content.kind == "text" and isinstance(content.source, bytes):
                content.source.decode()
        except Exception as error:
            if is_outage(error):
                raise
            return error
        names = {"text": "texts", "tokens": "windows of tokens", "sample": "samples"}
        return Facts(names[content.kind]) if content.kind in names else None

    def _record(self, content: Content, finding: Facts | Exception | None) -> None:
        self._has_files |= content.kind in MEDIA
        if finding is None:
            self.passed_over.add(content.source, content.name)
        elif isinstance(finding, Exception):
            self.bad.append(bad_file(content, finding))
        else:
            self._formats[finding.format] += 1
            if finding.size:
                self._sizes[finding.size] += 1
            if finding.loss:
                self._losses.add(finding.loss, content.name)
            if content.kind == "tokens":
                ids = [*self._token_ids, int(content.source.min()), int(content.source.max())]
                self._token_ids = [min(ids), max(ids)]

    def report(self) -> dict[str, Any]:
        passed_over = self.passed_over.report()
        if not self.bad and not self._formats:
            reasons = tally_lines("passed over", passed_over)
            raise ValueError("; ".join(["there is nothing to decode in the data", *reasons]))
        return {
            "files": self._formats.total() + len(self.bad),
            "unit": "files" if self._has_files else "samples",
            "bad": self.bad,
            "formats": dict(self._formats.most_common()),
            "different_sizes": len(self._sizes),
            "commonest_sizes": dict(self._sizes.most_common(5)),
            "token_ids": self._token_ids or None,
            "passed_over": passed_over,
            "lost_in_rgb": self._losses.report(),
            "sorted_by_label": self._sorted,
        }


def describe(report: dict[str, Any]) -> list[str]:
    def counted(name: str) -> str:
        return ", ".join(f"{key} ({count})" for key, count in report[name].items()) or "none"

    lines = [*bad_lines(report), f"{report['files']} {report['unit']}, {len(report['bad'])} bad"]
    if list(report["formats"]) != ["samples"]:  # what the user's code decodes shows no format
        lines.append(f"formats: {counted('formats')}")
    if report["unit"] == "files":
        lines.append(
            f"sizes: {report['different_sizes']} different; the commonest: "
            f"{counted('commonest_sizes')}"
        )
    if report["token_ids"]:
        lines.append("token ids: from {} to {}".format(*report["token_ids"]))
    return [
        *lines,
        *tally_lines("passed over", report["passed_over"]),
        *tally_lines("more than 8-bit RGB holds", report["lost_in_rgb"]),
        *(
            f"sorted by label: the shards from {each['first_shard']} have {each['mean_run']:.0f} "
            'samples of one label in a row; read them with shuffle_by="sample"'
            for each in report["sorted_by_label"]
        ),
    ]
