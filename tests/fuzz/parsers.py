"""Fuzz targets for the parsers written in Python. Each may refuse its input, and do nothing worse.

To fuzz one with coverage, install atheris and run: parsers.py NAME -max_total_time=60
"""

import contextlib
import io
import json
import struct
import sys
import tarfile
import tempfile
import zlib
from pathlib import Path

if __name__ == "__main__":
    import atheris

    instrumented = atheris.instrument_imports(include=["feedline"])
else:
    instrumented = contextlib.nullcontext()

with instrumented:
    import feedline as fl
    from feedline import _native
    from feedline.sources.shards import index, tar

SAMPLES = [[f"key{i}", {"jpg": [i * 1024, 100]}] for i in range(3)]


def a_shard():
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w") as archive:
        for name in ("é" * 70 + ".jpg", "b.cls"):
            archive.addfile(tarfile.TarInfo(name))
    return data.getvalue()[:3072]


def fuzz_tar(data):
    # With sound checksums, changes reach the code behind them.
    blocks = [bytearray(data[at : at + 512]) for at in range(0, len(data), 512)]
    for block in blocks:
        if block[257:260] == b"ust":
            block[148:156] = b"%06o\0 " % (sum(block[:148]) + sum(block[156:]) + 256)
    with contextlib.suppress(tar.TarError):
        for _, fields in tar.scan(io.BytesIO(b"".join(blocks))):
            assert all(
                0 <= offset <= offset + size <= len(data) for offset, size in fields.values()
            )


def has_other_record(data, number):
    start, end = struct.unpack_from("<QQ", data, 60 + 8 * number)
    is_sound = data[start : start + 4] == struct.pack(
        "<I", zlib.crc32(data[start + 4 : end], number)
    )
    return is_sound and json.loads(data[start + 4 : end]) != SAMPLES[number]


def fuzz_index(data):
    with contextlib.suppress(index.DamagedIndexError):
        assert index.read_header(io.BytesIO(data))[0] == len(SAMPLES)
        for number, sample in enumerate(index.read_samples(io.BytesIO(data), 1, 3), 1):
            # libFuzzer watches comparisons, and so can give another record a sound checksum.
            assert sample == SAMPLES[number] or has_other_record(data, number)


def a_pipeline():
    return (
        fl.Pipeline(range(20), shuffle=True)
        .flat_map(lambda x: [x, x])
        .batch(3, bucket=lambda x: x % 2)
        .take(9)
    )


def a_state():
    next(iter(loader := a_pipeline()))
    return json.dumps(loader.state_dict()).encode()


def fuzz_state(data):
    with a_pipeline() as loader:
        try:
            loader.load_state_dict(json.loads(data))
        except ValueError, RecursionError:
            return
        assert all(0 <= x < 20 for batch in loader for x in batch)


def fuzz_manifest(data):
    with tempfile.NamedTemporaryFile(buffering=0) as file, contextlib.suppress(fl.DecodeError):
        file.write(data)
        assert all(isinstance(row, dict) for row in fl.Manifest(file.name))


def a_parquet_file(**options):
    import pyarrow as pa
    import pyarrow.parquet as pq

    cells = [None if i == 2 else bytes([i % 3]) * 30_000 + b"end" for i in range(5)]
    table = pa.table({"cell": cells})
    pq.write_table(table, data := io.BytesIO(), store_schema=False, write_batch_size=2, **options)
    return data.getvalue()


def fuzz_parquet(data):
    with tempfile.NamedTemporaryFile(buffering=0) as file, contextlib.suppress(fl.DecodeError):
        file.write(data)
        rows = fl.ParquetShards(file.name)
        for index in reversed(range(min(len(rows), 8))):
            assert list(rows[index]) == rows.columns


def fuzz_snappy(data):
    """Whatever the library accepts, any part must equal its own."""
    import pyarrow as pa

    part = _native.snappy_decompress(data, 10, 150)
    assert all(made % 65536 == 0 for _, made in _native.snappy_fragments(data))
    with contextlib.suppress(OSError):
        assert part == pa.decompress(b"\xc8\x01" + data, 200, "snappy", asbytes=True)[10:150]


def some_snappy():
    import pyarrow as pa

    return pa.compress((b"abcabc" + bytes(range(70)) + b"x" * 24) * 2, "snappy", asbytes=True)[2:]


TARGETS = {
    "parquet": (fuzz_parquet, lambda: a_parquet_file(dictionary_pagesize_limit=1)),
    "parquet2": (
        fuzz_parquet,
        lambda: a_parquet_file(
            compression="zstd", data_page_version="2.0", data_page_size=1, write_page_index=True
        ),
    ),
    "snappy": (fuzz_snappy, some_snappy),
    "tar": (fuzz_tar, a_shard),
    "index": (fuzz_index, lambda: index.encode(SAMPLES, False)),
    "state": (fuzz_state, a_state),
    "manifest": (fuzz_manifest, lambda: b'Title\npath,label\na.jpg,"1"\n\nb c.jpg,2\n'),
}

if __name__ == "__main__":
    target, seed = TARGETS[sys.argv[1]]
    with tempfile.TemporaryDirectory() as corpus:
        Path(corpus, "seed").write_bytes(seed())
        findings = f"-artifact_prefix={Path(__file__).parent}/findings/"
        atheris.Setup([sys.argv[0], findings, *sys.argv[2:], corpus], target)
        atheris.Fuzz()
