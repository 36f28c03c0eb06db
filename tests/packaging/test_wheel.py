"""What the wheel holds and needs. `make test-wheel` runs the tests that want it installed."""

import email
import importlib.metadata
import platform
import re
import sys
import tomllib
from pathlib import Path

import pytest

from feedline import _native
from support.processes import run

PROJECT = Path(__file__).parents[2]
BUNDLE = PROJECT / "third_party/bundle"
WORK = PROJECT / "build/bundle"
PACKAGE = Path(_native.__file__).parent
SOURCES = [
    line.split() for line in (BUNDLE / "sources.txt").read_text().splitlines() if line[0] != "#"
]
LIBRARIES = {name for name, *_ in SOURCES if not name.endswith("-patches")}

needs_wheel = pytest.mark.skipif(
    PACKAGE.is_relative_to(PROJECT / "python"), reason="run `make test-wheel`"
)


def test_the_metadata_names_every_licence():
    stated = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["license"]
    assert set(stated.split(" AND ")) == {each for row in SOURCES for each in row[2].split(",")}


def test_every_source_is_built():
    recipes = (BUNDLE / "CMakeLists.txt").read_text()
    assert set(re.findall(r"^library\((\S+)", recipes, re.M)) == LIBRARIES


def test_the_wheel_has_every_demuxer_that_we_allow():
    source = (PROJECT / "csrc/av/demuxer.cpp").read_text()
    allowed = set(re.findall(r"\w+", re.search(r"kFormats =([^;]+);", source)[1]))
    built = re.search(r'JOIN "," demuxers([^)]+)', (BUNDLE / "CMakeLists.txt").read_text())[1]
    assert "mov" in allowed
    assert allowed <= set(built.replace("mpegps", "mpeg").split())


def test_the_extension_exports_nothing_that_could_clash():
    symbols = run(["nm", "--dynamic", "--defined-only", _native.__file__]).stdout
    assert [line.split()[-1] for line in symbols.splitlines()] == ["PyInit__native"]


@needs_wheel
def test_one_small_wheel_serves_every_later_python_and_old_systems():
    tag = f"cp312-abi3-manylinux_2_28_{platform.machine()}"
    written = importlib.metadata.distribution("feedline").read_text("WHEEL")
    assert email.message_from_string(written).get_all("Tag") == [tag]
    (wheel,) = WORK.glob(f"wheels/*-{tag}.whl")
    assert wheel.stat().st_size < 25_000_000


@needs_wheel
def test_it_needs_only_the_c_library():
    dynamic = run(["readelf", "--dynamic", _native.__file__]).stdout
    needed = set(re.findall(r"Shared library: \[(?:lib)?([a-z_]+)", dynamic))
    assert "c" in needed
    assert needed <= {"c", "m", "dl", "pthread", "rt", "gcc_s", "ld"}
    assert "PATH" not in dynamic
    assert not PACKAGE.with_name("feedline.libs").exists()


@needs_wheel
def test_it_is_hardened():
    imported = run(["nm", "--dynamic", "--undefined-only", _native.__file__]).stdout
    assert "__stack_chk_fail" in imported
    assert "__memcpy_chk" in imported
    assert "BIND_NOW" in run(["readelf", "--dynamic", _native.__file__]).stdout


@needs_wheel
def test_it_decodes_on_glibc_2_28(image_folder):
    (libraries,) = WORK.glob("compiler/*/sysroot/lib64")
    (loader,) = libraries.glob("ld-linux-*")
    code = """if True:
        import os, sys, feedline as fl
        assert os.confstr("CS_GNU_LIBC_VERSION") == "glibc 2.28"
        folder = fl.ImageFolder(sys.argv[1], fl.transforms.RandomResizedCrop(32))
        print(sum(len(labels) for _, labels in fl.Pipeline(folder).batch(4)))
        try:
            fl.decode_video(b"no video")
        except fl.DecodeError:
            print("refused")
        """
    path = f"{libraries}:{WORK}/compiler/lib"  # NumPy needs a C++ library that suits it
    python = Path(sys.executable).resolve()
    done = run([loader, "--library-path", path, python, "-c", code, image_folder])
    assert done.stdout.split() == ["23", "refused"]


@needs_wheel
def test_it_carries_every_notice():
    notices = PACKAGE / "licenses"
    for name in [*LIBRARIES, "nanobind", "robin-map"]:
        assert any("copyright" in file.read_text().lower() for file in (notices / name).iterdir())
    assert (notices / "SOURCES.txt").read_text() == (BUNDLE / "sources.txt").read_text()
    assert "LGPL-2.1" in importlib.metadata.metadata("feedline")["License-Expression"]
    assert _native.ffmpeg_version()[1] == "LGPL version 2.1 or later"
