import concurrent.futures
import glob
import itertools
import json
import os
import random
import time
import traceback

import numpy as np
import pytest

import feedline as fl
from feedline.storage import hub as client
from feedline.storage.listing import expand
from feedline.storage.reading import read_range, read_whole, version_of
from support.loaders import AUGMENT, epoch
from support.media import encode, picture, pillow_decode, write_shards
from support.processes import run_python

DATA = random.Random(0).randbytes(100_000)
_numbers = itertools.count()


@pytest.fixture
def name():
    """A process keeps its pins, and a later server may get the same port."""
    return f"owner/set-{next(_numbers)}"


def read(url):
    return bytes(read_whole(url).data)


def test_the_server_is_one_that_huggingface_hub_understands(hub, name):
    files = {"a/b c.bin": DATA, "a/d/e.txt": b"text", "f.bin": b"1"}
    url, hub.page_size = hub.publish(name, files, "refs/convert/parquet"), 2
    code = """
        import json, sys, huggingface_hub as hf
        name, place = sys.argv[1], {"revision": "refs/convert/parquet", "repo_type": "dataset"}
        found = {
            path: hf.get_hf_file_metadata(hf.hf_hub_url(name, path, **place))
            for path in hf.list_repo_files(name, **place)
        }
        assert {each.commit_hash for each in found.values()} <= {hf.repo_info(name, **place).sha}
        print(json.dumps({path: [each.size, each.etag] for path, each in found.items()}))
    """
    theirs = json.loads(run_python(code, name, HF_HUB_DISABLE_TELEMETRY="1").stdout)
    assert theirs == {path: list(version_of(f"{url}@~parquet/{path}")) for path in files}


def test_every_source(hub, name, image_folder, tmp_path):
    shards = write_shards(tmp_path, [30, 5, 44])
    files = {f"shards/{path.name}": path.read_bytes() for path in shards.glob("*.tar")}
    for path in image_folder.glob("*/*"):
        files[f"images/{path.relative_to(image_folder)}"] = path.read_bytes()
    files["lists/a+b c%20#?.csv"] = b"path,label\n../images/class0/000.jpg,7\n"
    files["lines.txt"] = b"one\ntwo\n"
    url, hub.page_size = hub.publish(name, files, "refs/pr/3") + "@refs/pr/3", 7

    assert epoch(fl.Pipeline(fl.ImageFolder(f"{url}/images", AUGMENT), shuffle=True).batch(5)) == (
        epoch(fl.Pipeline(fl.ImageFolder(image_folder, AUGMENT), shuffle=True).batch(5))
    )
    expected = epoch(fl.Pipeline(fl.TarShards(tmp_path), shuffle=True))
    for pattern in (
        "/shards/*.tar",
        "/shards/{000..002}.tar",
        "/shards/",
        "/shards",
        "/**/*.tar",
        "",
    ):
        assert epoch(fl.Pipeline(fl.TarShards(url + pattern), shuffle=True)) == expected
    manifest = fl.Manifest(f"{url}/lists/a+b c%20#?.csv")
    np.testing.assert_array_equal(
        fl.decode_image(manifest.resolve(manifest[0]["path"])),
        fl.decode_image(image_folder / "class0/000.jpg"),
    )
    assert list(fl.TextLines(f"{url}/*.txt")) == ["one", "two"]
    assert len(hub.resolves) == len(set(hub.resolves))

    command = "import sys; from feedline.cli.main import main; sys.exit(main())"
    assert "23" in run_python(command, "check", f"{url}/images").stdout


def test_revisions(hub, name):
    for revision in ("main", "v1.0", "a/b", "refs/convert/parquet", "refs/pr/10"):
        url = hub.publish(name, {"x/a.bin": revision.encode()}, revision)
    commit = hub.repositories[name].branches["v1.0"]
    for written, revision in {
        "": "main",
        "@v1.0": "v1.0",
        f"@{commit}": "v1.0",
        "@a%2Fb": "a/b",
        "@refs/pr/10": "refs/pr/10",
        "@refs/convert/parquet": "refs/convert/parquet",
        "@refs%2Fconvert%2Fparquet": "refs/convert/parquet",
        "@~parquet": "refs/convert/parquet",
    }.items():
        assert list(map(read, expand(f"{url}{written}/x/*"))) == [revision.encode()]
    hub.renamed["old/name"] = name
    assert list(map(read, expand("hf://datasets/old/name/x/*"))) == [b"main"]


def test_globs_match_as_on_a_disk(hub, name, tmp_path):
    paths = ["a.x", ".b.x", "d/a.x", "d/b.y", "d/e/a.x", "d/.h/a.x", "dd/e/f/ab.x"]
    for path in paths:
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).touch()
    url = hub.publish(name, tmp_path)
    for parts in itertools.product(["**", "*", "d*", "d", ""], ["**", "?", ""], ["*.x", "[ab].?"]):
        pattern = "/".join(filter(None, parts))
        found = glob.glob(pattern, root_dir=tmp_path, recursive=True)
        assert expand(f"{url}/{pattern}") == [f"{url}/{path}" for path in sorted(set(found))]


def test_a_run_and_its_workers_keep_one_commit(hub, name):
    """The workers are the first to ask, and the branch moves after every request."""
    code = """
        import concurrent.futures, multiprocessing, sys
        import feedline as fl

        seen = []
        for method in ("fork", "spawn", "fork"):
            context = multiprocessing.get_context(method)
            with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
                seen.append(pool.submit(fl.decode_image, sys.argv[1]).result().shape)
        seen += fl.Pipeline([sys.argv[1]], processes=1).map(lambda u: fl.decode_image(u).shape)
        print(len(seen), len({*seen, fl.decode_image(sys.argv[1]).shape}), seen[0][0])
    """
    heights, answer = itertools.count(1), hub.answer

    def move_and_answer(request):
        hub.publish(name, {"a.png": encode(picture(next(heights), 5), "PNG")})
        answer(request)

    hub.answer, url = move_and_answer, f"hf://datasets/{name}/a.png"
    assert run_python(code, url).stdout == "4 1 1\n"
    assert len(fl.decode_image(url)) > 1


def test_threads_resolve_a_file_once_and_again_when_it_expires(hub, name):
    url = hub.publish(name, {"a.bin": DATA}) + "/a.bin"

    def read_part(start):
        return read_range(url, version_of(url), start, start + 1000)

    for count, hub.signature in enumerate(["first", "second"], 1):
        with concurrent.futures.ThreadPoolExecutor(50) as pool:
            assert b"".join(pool.map(read_part, range(0, len(DATA), 1000))) == DATA
        assert len(hub.resolves) == count
    assert len(hub.requests) == 3


def test_a_redirect_is_not_used_past_its_time(hub, name, monkeypatch):
    url = hub.publish(name, {"a.bin": DATA}) + "/a.bin"
    assert read(url) == read(url) == DATA
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + hub.lifetime + 1)
    assert read(url) == DATA
    assert (len(hub.resolves), len(hub.cdn.requests)) == (2, 3)


def test_a_listing_spares_a_request_a_file(hub, name):
    files = {f"{folder}/{n:03}.bin": b"x" * n for folder in "ab" for n in range(100)}
    url = hub.publish(name, files)
    assert [version_of(each).size for each in expand(f"{url}/a/*")] == list(range(100))
    assert not hub.resolves
    assert [version_of(each).size for each in expand(url + "/b/{000..099}.bin")] == list(range(100))
    assert len(hub.resolves) < 20
    assert version_of(f"{url}/a/001.bin") == version_of(f"{url}/b/001.bin")


def test_many_questions_about_one_file_do_not_list_its_folder(hub, name):
    url = hub.publish(name, {"a.bin": DATA})
    for _ in range(2 * client._WORTH_A_LISTING):
        with pytest.raises(FileNotFoundError):
            version_of(f"{url}/absent.bin")
    assert not [path for _, path in hub.requests if "/tree/" in path]


def test_the_cache_outlives_a_commit_that_leaves_the_file_alone(hub, name, tmp_path):
    fl.set_cache(tmp_path)
    code = "import sys, feedline as fl; print(fl.decode_image(sys.argv[1]).shape)"
    image = encode(picture(20, 30))
    url = hub.publish(name, {"a.jpg": image}) + "/a.jpg"
    np.testing.assert_array_equal(fl.decode_image(url), pillow_decode(image))
    for data, shape, downloads in [(image, (20, 30, 3), 1), (encode(picture(9, 8)), (9, 8, 3), 2)]:
        hub.publish(name, {"a.jpg": data})
        assert run_python(code, url, FEEDLINE_CACHE_DIR=str(tmp_path)).stdout == f"{shape}\n"
        assert len(hub.cdn.sent) == downloads


def test_the_token_goes_only_to_the_hub(hub, name, tmp_path, monkeypatch):
    url = hub.publish(name, {"a.bin": DATA, "a.txt": b"line"})
    hub.repositories[name].token = "hf_right"
    monkeypatch.setenv("HF_TOKEN", "hf_right")
    assert list(map(read, expand(f"{url}/*"))) == [DATA, b"line"]
    assert hub.cdn.headers and not any("hf_right" in str(each) for each in hub.cdn.headers)

    monkeypatch.delenv("HF_TOKEN")
    (tmp_path / "token").write_text("hf_right\n")
    code = "import sys, feedline as fl; print(fl.TextLines(sys.argv[1])[0])"
    assert run_python(code, f"{url}/a.txt", HF_HOME=str(tmp_path)).stdout == "line\n"


@pytest.mark.parametrize("call", [read, version_of, lambda url: expand(f"{url}*") and read(url)])
@pytest.mark.parametrize(
    ("suffix", "access", "error", "words"),
    [
        ("-absent/a.bin", {}, FileNotFoundError, "was not found, or is private"),
        ("@v9/a.bin", {}, FileNotFoundError, "has no revision 'v9'"),
        (f"@{'0' * 40}/a.bin", {}, FileNotFoundError, "has no revision '000"),
        ("/a.bin", {"token": "other"}, PermissionError, "is private"),
        ("/a.bin", {"token": "other", "gated": True}, PermissionError, "is gated"),
    ],
)
def test_errors_are_outages_that_say_why(hub, name, call, suffix, access, error, words):
    url = hub.publish(name, {"a.bin": DATA})
    vars(hub.repositories[name]).update(access)
    with pytest.raises(error, match=f"{url}.*{words}") as raised:
        call(url + suffix)
    assert isinstance(raised.value, fl.StorageError)
    assert os.environ["HF_TOKEN"] not in "".join(traceback.format_exception(raised.value))


def test_a_missing_file_is_one_bad_sample(hub, name):
    url = hub.publish(name, {"a.jpg": encode(picture(8, 8))})
    images = [fl.Image(f"{url}/{each}.jpg") for each in "ab"]
    assert [len(batch) for batch in fl.Pipeline(images, on_error="skip").batch(2)] == [1]
    for pattern in ("absent/*.tar", "absent", "*.tar", "b.tar"):
        with pytest.raises(FileNotFoundError, match=name):
            fl.TarShards(f"{url}/{pattern}")


def test_a_limit_is_waited_out_and_a_page_is_asked_for_again(hub, name):
    url, hub.page_size = hub.publish(name, {f"{n}.bin": b"x" for n in range(6)}), 2
    hub.faults = [None, None, (429, {"RateLimit": '"api";r=0;t=1'}), None, (200, {}, b"[{")]
    start = time.monotonic()
    assert len(expand(f"{url}/*")) == 6
    assert time.monotonic() - start >= 1
    assert len(hub.requests) == 1 + 3 + 2


def test_no_url_or_answer_crashes_the_parsers(hub, name):
    draw = random.Random(0)
    parts = ["hf://datasets/", "o", "/", "@", "..", "refs/pr/1", "%2F", "%", "~parquet", "\n", "é"]
    parsed = 0
    for _ in range(20_000):
        url = "hf://datasets/o/" * draw.randrange(2) + "".join(
            draw.choices(parts, k=draw.randrange(7))
        )
        try:
            address = client.parse(url)
        except ValueError as error:
            assert "is not of the form" in str(error)
        else:
            parsed += 1
            assert address.revision and ".." not in address.path.split("/")
    assert parsed > 1000
    url = hub.publish(name, {})
    for answer in (None, 1, "a", {}, [1], [{}], [{"type": "file"}], [{"type": "file", "lfs": 1}]):
        hub.faults = [(200, {}, json.dumps(answer).encode())] * 2
        with pytest.raises((fl.StorageError, FileNotFoundError), match=name):
            expand(f"{url}@{'1' * 40}/*")
        with pytest.raises(fl.StorageError, match="names no commit"):
            expand(f"{url}/*")
