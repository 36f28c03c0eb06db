"""What real servers do, right or wrong. None of it may give wrong bytes."""

import concurrent.futures
import contextlib
import email.utils
import gzip
import json
import os
import random
import signal
import socket
import ssl
import time
import types

import numpy as np
import pytest
import trustme

import feedline as fl
from feedline.storage import replies, spool, transport
from feedline.storage.reading import read_range, read_whole, version_of
from feedline.storage.retrying import Fault
from feedline.storage.settings import disk_cache
from feedline.storage.web import request_parts
from support.loaders import epoch
from support.media import CASES, encode, picture, write_shards, write_tar
from support.processes import run_python, start_python
from support.servers import Server, WebServer

DATA = random.Random(0).randbytes(200_000)
SCHEMES = ["http", "s3", "gs", "az"]


@pytest.fixture
def publish(web, monkeypatch):
    (web.root / "bucket").mkdir()
    for name in ("AWS_ENDPOINT_URL", "STORAGE_EMULATOR_HOST", "AZURE_STORAGE_ENDPOINT"):
        monkeypatch.setenv(name, web.url)
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_NAME", "tester")
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", "bm90LWEtc2VjcmV0")

    def publish(data=DATA, name="a.bin", scheme="http"):
        (web.root / "bucket" / name).write_bytes(data)
        return f"{web.url}/bucket/{name}" if scheme == "http" else f"{scheme}://bucket/{name}"

    return publish


def assert_reads(url, data=DATA):
    version = version_of(url)
    assert version.size == len(data)
    for start, end in [(0, 1), (70_000, 90_000), (5, 10**6)]:
        assert read_range(url, version, start, end) == data[start:end]
    assert read_whole(url).data == data


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("fault", ["short", "long", "shifted", "narrowed", "unnamed", "cut"])
def test_other_bytes_than_were_asked_for_are_not_taken(web, publish, tmp_path, scheme, fault):
    fl.set_cache(tmp_path / "cache")
    version = version_of(url := publish(scheme=scheme))
    fl.set_storage_options(retries=0)
    web.faults["bucket/a.bin"] = [fault]
    with pytest.raises(fl.StorageError, match=r"a\.bin"):
        read_range(url, version, 1000, 9000)
    fl.set_storage_options(retries=1)
    web.faults["bucket/a.bin"] = [fault]
    assert read_range(url, version, 1000, 9000) == DATA[1000:9000]


@pytest.mark.parametrize("scheme", ["http", "s3"])
def test_a_part_is_not_taken_for_the_whole(web, publish, scheme):
    web.faults["bucket/a.bin"] = ["short"]
    assert read_whole(publish(scheme=scheme)).data == DATA


def test_a_cut_is_seen_in_a_reply_without_a_length(web, publish):
    web.faults["bucket/a.bin"] = ["unframed cut"]
    assert read_whole(publish()).data == DATA


def test_what_an_earlier_release_cached_is_found_unless_it_is_short(web, publish, tmp_path):
    fl.set_cache(tmp_path / "cache")
    web.extra_headers = {"ETag": None, "Last-Modified": "Wed, 21 Oct 2015 07:28:00 GMT"}
    url, stored = publish(), [len(DATA), "2015-10-21T07:28:00+00:00"]
    label = json.dumps(stored).encode()
    for lacking, downloads in [(0, 0), (1, 2)]:
        disk_cache().put(json.dumps([None, url, stored, 0, 100]), DATA[: 100 - lacking])
        whole = len(label).to_bytes(4, "little") + label + DATA[: len(DATA) - lacking]
        disk_cache().put(json.dumps([None, url]), whole)
        for _ in range(2):
            assert read_range(url, version_of(url), 0, 100) == DATA[:100]
            assert read_whole(url).data == DATA
        assert len(web.sent) == downloads


@pytest.mark.parametrize("head_status", [None, 405, 404])
@pytest.mark.parametrize(
    "habit",
    [None, "no ranges", "gzip", "gzip ranges", "chunked", "unframed", "no size", "unannounced"],
)
def test_odd_servers(web, publish, habit, head_status):
    web.always, web.head_status = lambda: habit, head_status
    assert_reads(publish())
    assert_reads(publish(b"", "empty"), b"")
    video = CASES / "video/plain.mp4"
    remote = publish(video.read_bytes(), "a.mp4")
    np.testing.assert_array_equal(*(fl.decode_video(each, indices=[3]) for each in (remote, video)))


@pytest.mark.parametrize("scheme", SCHEMES)
def test_buckets_without_ranges_and_empty_objects(web, publish, scheme):
    with pytest.raises(fl.DecodeError):
        fl.probe_video(publish(b"", "empty.mp4", scheme))
    web.always = lambda: "no ranges"
    assert_reads(publish(scheme=scheme))


@pytest.mark.parametrize(
    "headers",
    [
        {"Content-Disposition": "inline; filename=é.jpg", "ETag": '"\xe9\xff"'},
        {"ETag": None, "Last-Modified": "Wed, 21 Oct 2015 07:28:00 UTC"},
        {"ETag": None, "Last-Modified": "yesterday"},
        {"Content-Encoding": "UTF-8"},
    ],
)
def test_odd_headers(web, publish, headers):
    web.extra_headers = headers
    assert_reads(publish())


@pytest.mark.parametrize("habit", [None, "no ranges", "gzip"])
def test_a_gz_file_stays_compressed_once(web, publish, habit):
    web.extra_headers, web.always = {"Content-Encoding": "gzip"}, lambda: habit
    assert_reads(publish(data := gzip.compress(DATA), "a.tar.gz"), data)


@pytest.mark.parametrize("head_status", [None, 405])
@pytest.mark.parametrize("habit", ["no ranges", "gzip"])
def test_a_shard_that_comes_only_whole_is_sent_once(web, tmp_path, habit, head_status):
    write_shards(web.root, [300])
    path = web.root / "000.tar"
    web.always, web.head_status = lambda: habit, head_status
    url = f"{web.url}/000.tar"
    version, data = version_of(url), path.read_bytes()
    web.sent.clear()
    with concurrent.futures.ThreadPoolExecutor(30) as pool:
        starts = range(0, len(data), 9000)
        assert (
            b"".join(pool.map(lambda at: read_range(url, version, at, at + 9000), starts)) == data
        )
    assert len(web.sent) == (habit == "no ranges")
    assert epoch(fl.Pipeline(fl.TarShards(url))) == epoch(fl.Pipeline(fl.TarShards(path)))


def test_kept_objects_share_files_and_leave_when_the_disk_fills(web, publish, monkeypatch):
    web.always = lambda: "no ranges"
    monkeypatch.setattr(spool, "_files", [])
    monkeypatch.setattr(spool.shutil, "disk_usage", lambda _: types.SimpleNamespace(free=256_000))
    urls = [publish(bytes([n]) * 1000, str(n)) for n in range(100)]
    for n, url in [*enumerate(urls), (0, urls[0]), (99, urls[99])]:
        assert read_range(url, version_of(url), 990, 1010) == bytes([n]) * 10
        assert len(spool._files) <= 17
    assert len(web.sent) == 101


@pytest.mark.parametrize("habit", ["no ranges", "gzip"])
@pytest.mark.parametrize("headers", [{}, {"ETag": None, "Last-Modified": None}])
def test_a_kept_object_is_not_taken_for_its_next_version(web, publish, habit, headers):
    web.always, web.extra_headers = lambda: habit, headers
    assert_reads(publish())
    assert_reads(publish(DATA[::-1]), DATA[::-1])


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("/a%2Fb%7e%41%2b+,[x]@;.jpg?s=a%2fb+'c'", None),
        ("/a//%2E%2E/.b/", None),
        ("/a/./b/../c#part", "/a/c"),
        ("/a b/é/100%.jpg?q=é f", "/a%20b/%C3%A9/100%25.jpg?q=%C3%A9%20f"),
        ("?a", "/?a"),
    ],
)
def test_a_url_is_sent_as_it_is_written(written, sent):
    with Server(lambda request: request.reply(200, body=b"x")) as server:
        read_whole(server.url + written)
    assert server.requests == [("GET", sent or written)]


def test_a_password_follows_redirects_only_on_its_own_server(web, publish):
    url = publish()

    def answer(request):
        request.reply(302, {"Location": "/b" if request.path == "/a" else url}, b"Found")

    with Server(answer) as first:
        assert_reads(first.url.replace("//", "//me:p%40ss@") + "/a")
    assert {each["Authorization"] for each in first.headers} == {"Basic bWU6cEBzcw=="}
    assert {each["Authorization"] for each in web.headers} == {None}
    for target, words in [("/bucket/a.bin", "too often"), ("file:///etc/hostname", "not valid")]:
        web.always = lambda target=target: (302, {"Location": target})
        with pytest.raises(fl.StorageError, match=words):
            read_whole(url)


@pytest.mark.parametrize("variable", ["http_proxy", "HTTP_PROXY"])
def test_a_proxy(monkeypatch, variable):
    with Server(lambda request: request.reply(200, body=b"x")) as proxy:
        for name in ("http_proxy", "no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv(variable, proxy.url)
        urls = ["http://127.0.0.1:1/a", "http://127.0.0.1:1/a%2fb"]
        assert [read_whole(url).data for url in urls] == [b"x", b"x"]
    assert [path for _, path in proxy.requests] == urls


def test_signed_urls_share_a_connection():
    clients = set()

    def answer(request):
        clients.add(request.client_address)
        request.reply(200, body=b"x")

    with Server(answer) as server:
        for number in range(20):
            read_whole(f"{server.url}/{number}?signature={number}")
    assert len(clients) == 1


@pytest.mark.parametrize(("scheme", "as_date"), [("http", True), ("s3", False)])
def test_retry_after(web, publish, scheme, as_date):
    url, start = publish(scheme=scheme), time.monotonic()
    wait = email.utils.formatdate(time.time() + 2, usegmt=True) if as_date else "1"
    web.faults["bucket/a.bin"] = [(429, {"Retry-After": wait})]
    assert read_whole(url).data == DATA
    assert time.monotonic() - start >= 1
    web.faults["bucket/a.bin"] = [(503, {"Retry-After": "86400"})]
    with pytest.raises(fl.StorageError, match=r"503.*asks to wait 86400 s"):
        read_whole(url)


def test_causes(web, publish):
    web.faults["bucket/404 timed out"] = ["stall", "reset"]
    for url, words in [
        (publish(name="404 timed out"), "the server stalled"),
        (publish(name="404 timed out"), "failed or was cut"),
        ("http://127.0.0.1:1/a", "connection refused"),
        ("http://127.0.0.1:99999/a", "the URL is not valid"),
    ]:
        fl.set_storage_options(retries=0, timeout=1 if "stalled" in words else 10)
        with pytest.raises(fl.StorageError, match=words):
            read_whole(url)


def test_tls_and_an_exit_in_the_middle_of_it(tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    (tmp_path / "a.jpg").write_bytes(data := encode(picture(40, 50)) + DATA)
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    with WebServer(tmp_path, context) as server:
        with pytest.raises(fl.StorageError, match="certificate is not trusted"):
            read_whole(url := f"{server.url}/a.jpg")
        with monkeypatch.context() as system:
            system.setattr(transport, "_SYSTEM_BUNDLES", ("/absent", str(tmp_path / "ca.pem")))
            transport._certificates.cache_clear()
            assert read_whole(url).data == data
        transport._certificates.cache_clear()
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
        assert_reads(url, data)
        code = """
            import sys, feedline as fl
            first, _ = (fl.submit([fl.Image(sys.argv[1])] * count) for count in (5, 40))
            first.result()
        """
        assert run_python(code, url).stderr == ""


def test_a_reply_that_inflates_past_the_limit(monkeypatch):
    monkeypatch.setattr(replies, "_MOST_INFLATED", 1 << 20)
    headers, body = {"Content-Encoding": "gzip"}, gzip.compress(bytes(3 << 20))
    with (
        Server(lambda request: request.reply(200, headers, body)) as server,
        pytest.raises(fl.StorageError, match="inflates to over 1 MiB"),
    ):
        read_whole(f"{server.url}/a.jpg")


def test_a_zstandard_file_that_is_announced_as_such_stays():
    headers = {"Content-Encoding": "zstd"}
    with Server(lambda request: request.reply(200, headers, b"frames")) as server:
        assert read_whole(f"{server.url}/a.jsonl.zst").data == b"frames"


def test_nothing_is_kept_from_a_server_that_names_no_version(web, tmp_path):
    fl.set_cache(tmp_path / "cache")
    web.always = lambda: "no version"
    samples = [("cat", {"txt": b"a cat" * 100}), ("dog", {"txt": b"a dog" * 200})]
    for order in (samples, samples[::-1]):
        path = write_tar(web.root / "a.tar", dict(order))
        expected = [{"__key__": key} | fields for key, fields in order]
        assert list(fl.Pipeline(fl.TarShards(f"{web.url}/a.tar"))) == expected
        assert read_whole(f"{web.url}/a.tar").data == path.read_bytes()


def test_remote_text_and_tokens_in_a_child_that_the_user_forks(web):
    (web.root / "a.txt").write_text("one\ntwo\n")
    (web.root / "a.bin").write_bytes(bytes(range(8)))
    code = """
        import os, sys, feedline as fl
        lines = fl.TextLines(sys.argv[1] + "/a.txt")
        windows = fl.TokenWindows(sys.argv[1] + "/a.bin", 4, dtype="uint8")
        if os.fork() == 0:
            print(lines[1], windows[1].tolist(), flush=True)
            os._exit(0)
        os.wait()
    """
    for _ in range(2):  # the second start finds the count of lines, and fetches nothing itself
        assert run_python(code, web.url).stdout == "two [4, 5, 6, 7]\n"


def test_a_forked_child_cannot_use_obstore(publish):
    code = """
        import os, sys, feedline as fl
        fl.decode_image(sys.argv[1])
        if os.fork() == 0:
            try:
                fl.decode_image(sys.argv[1])
            except fl.StorageError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """
    assert "spawn" in run_python(code, publish(encode(picture(8, 8)), "a.jpg", "gs")).stdout


def test_few_descriptors_are_enough(web, publish):
    web.latency = 0.05
    code = """
        import os, resource, sys, feedline as fl
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))
        fl.set_storage_options(retries=0)
        print(len(fl.submit([fl.Image(sys.argv[1])] * 300).result()), flush=True)
        if os.fork() == 0:
            fl.submit([fl.Image(sys.argv[1])] * 60).result()
            print(len(os.listdir("/proc/self/fd")) < 150, flush=True)
            os._exit(0)
        os.wait()
    """
    assert run_python(code, publish(encode(picture(8, 8)), "a.jpg")).stdout == "300\nTrue\n"


@pytest.mark.parametrize("scheme", ["http", "gs"])
def test_ctrl_c_does_not_wait_for_a_stalled_server(scheme):
    code = (
        "import sys, feedline as fl; fl.set_storage_options(timeout=600); fl.Manifest(sys.argv[1])"
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        host = f"127.0.0.1:{listener.getsockname()[1]}"
        url = f"{scheme}://{host if scheme == 'http' else 'bucket'}/a.csv"
        process = start_python(code, url, STORAGE_EMULATOR_HOST=host)
        try:
            with listener.accept()[0] as held:
                held.recv(1)
                os.kill(process.pid, signal.SIGINT)
                assert "KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()


def test_no_header_or_url_crashes_the_parsers():
    draw = random.Random(0)
    words = [
        "bytes ",
        "0",
        "9" * 30,
        "-",
        "/",
        "*",
        "²",
        " ",
        ",",
        ":",
        "\r\n",
        "gzip",
        "%",
        "@",
        "é",
    ]
    words += [
        "Wed, 21 Oct ",
        "0001",
        " 07:28:00",
        " +9999",
        "HTTP/1.1 200",
        "r=0;t=",
        "..",
        "\ud800",
    ]
    names = ["content-range", "content-length", "content-encoding", "last-modified", "retry-after"]
    for _ in range(10_000):
        text = "".join(draw.choices(words, k=draw.randrange(8)))
        headers = dict.fromkeys([*names, "ratelimit", "date"], text)
        assert replies.tag_of(headers) and replies.status_fault(429, headers).wait >= 0
        assert (replies.length_of(headers) or 0) >= 0
        with contextlib.suppress(Fault):
            start, end, size = replies.range_of(headers)
            assert 0 <= start < end <= (size or end)
        with contextlib.suppress(Fault):
            assert transport.parse_head(text.encode(errors="replace") + b"\r\n\r\n")[0] >= 200
        with contextlib.suppress(Fault):
            url = request_parts(f"http://host/{text}")[0]
            assert url.isascii() and url.split() == [url] and request_parts(url)[0] == url


def test_inflating_gives_all_or_raises():
    draw, data = random.Random(0), bytes(3_000_000) + DATA[:1000]
    packed = gzip.compress(data[:-500]) + gzip.compress(data[-500:])
    for step in (1, 1000, len(packed)):
        chunks = [packed[at : at + step] for at in range(0, len(packed), step)]
        assert b"".join(replies.inflated(chunks, "gzip")) == data
    packed = gzip.compress(data)
    for end in draw.sample(range(1, len(packed)), 30):
        with pytest.raises(Fault):
            list(replies.inflated([packed[:end]], "gzip"))
