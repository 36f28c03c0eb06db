"""What SeaweedFS cannot be made to do: fail a page, lie in another region, or see keys expire."""

import contextlib
import datetime
import json
import random
import re
import sys
import traceback
import urllib.parse
from xml.sax.saxutils import escape

import pytest

import feedline as fl
from feedline.storage import s3
from feedline.storage.listing import expand, list_below
from feedline.storage.reading import read_whole, version_of
from feedline.storage.retrying import Fault
from feedline.storage.s3 import parse_page
from support.servers import Server


class Bucket(Server):
    """Each object holds its own key. `faults` befall the next requests."""

    def __init__(self):
        self.keys, self.faults, self.signers = ["a"], [], []
        self.region, self.encodes = "us-east-1", True
        super().__init__()

    def answer(self, request):
        signer = re.search(
            r"Credential=(\w+)/\d+/([^/]+)", request.headers.get("Authorization", "")
        )
        self.signers.append(signer and signer[1])
        if self.faults and (fault := self.faults.pop(0)):
            return request.reply(*fault)
        if signer and signer[2] != self.region:
            return request.reply(301, {"x-amz-bucket-region": self.region})
        if "list-type" in request.query:
            return request.reply(200, body=self.page(request.query))
        key = urllib.parse.unquote(request.path.removeprefix("/data/"))
        request.send_file(key.encode(), {"ETag": '"1"'})

    def page(self, query):
        keys = sorted(key for key in self.keys if key.startswith(query.get("prefix", "")))
        end = (start := int(query.get("continuation-token", 0))) + 2
        encodes = self.encodes and query.get("encoding-type") == "url"
        written = urllib.parse.quote_plus if encodes else escape
        rest = "<Size>1</Size><LastModified>2015-10-21T07:28:00Z</LastModified>"
        return (
            '<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/">'
            + "<EncodingType>url</EncodingType>" * encodes
            + "".join(
                f"<Contents><Key>{written(k)}</Key>{rest}</Contents>" for k in keys[start:end]
            )
            + f"<NextContinuationToken>{end}</NextContinuationToken>" * (end < len(keys))
            + f"<IsTruncated>{str(end < len(keys)).lower()}</IsTruncated></ListBucketResult>"
        ).encode()


@pytest.fixture
def bucket(monkeypatch):
    with Bucket() as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.url)
        yield server


@pytest.fixture
def profile(tmp_path, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    return tmp_path / "config"


@pytest.mark.parametrize(
    ("scheme", "fault"),
    [
        ("s3", (503,)),
        ("s3", (200, {}, b"<ListBucketResult><Contents>")),
        ("s3", (200, {}, b"<html/>")),
        ("s3", (200, {}, b"<ListBucketResult/>", "cut")),
        ("gs", (503,)),
    ],
)
def test_only_the_page_that_failed_is_asked_for_again(bucket, scheme, fault):
    bucket.keys, bucket.faults = [f"d/{n}" for n in range(8)], [None, fault, None, None, fault]
    assert list_below(f"{scheme}://data/d") == list("01234567")
    assert len(bucket.requests) == 4 + 2


@pytest.mark.parametrize("encodes", [True, False])
def test_odd_keys(bucket, encodes):
    readable = ["a//b", "c\x01d", "e +%41&<é>?#", "z"]
    bucket.keys, bucket.encodes = [*readable, "/z", "x/../z"], encodes
    assert list_below("s3://data") == sorted([*readable, "x/../z"])
    assert [bytes(read_whole(f"s3://data/{key}").data).decode() for key in readable] == readable
    with pytest.raises(fl.StorageError, match="between its slashes"):
        read_whole("s3://data/x/../z")


@pytest.mark.parametrize("call", [read_whole, version_of, lambda url: expand(f"{url}*")])
def test_a_region_is_followed_and_remembered(bucket, call):
    fl.set_storage_options(retries=0)
    bucket.region = "eu-west-3"
    assert call("s3://data/a") == call("s3://data/a")
    assert len(bucket.requests) == 3


def test_a_region_that_only_the_body_names(bucket):
    bucket.region, bucket.faults = "eu-1", [(400, {}, b"<Error><Region>eu-1</Region></Error>")]
    assert read_whole("s3://data/a").data == b"a"
    assert len(bucket.requests) == 2


def test_a_redirect_is_signed_only_if_it_stays_with_the_service(bucket):
    with Bucket() as other:
        other.region, moved = "eu-1", {"Location": f"{other.url}/data/a"}
        bucket.faults = [(307, moved), (307, moved | {"x-amz-bucket-region": "eu-1"})]
        assert read_whole("s3://data/a").data == read_whole("s3://data/a").data == b"a"
    assert other.signers == [None, None]
    bucket.region, moved = "eu-1", {"Location": f"{bucket.url}/data/a"}
    bucket.faults = [(307, moved | {"x-amz-bucket-region": "eu-1"})]
    assert read_whole("s3://data/a").data == b"a"
    assert bucket.signers[-1] == "tester"


@pytest.mark.parametrize(
    ("origin", "is_amazons"),
    [
        ("https://data.s3.eu-west-1.amazonaws.com", True),
        ("https://data.s3-eu-west-1.amazonaws.com", True),
        ("https://s3.cn-north-1.amazonaws.com.cn", True),
        ("http://data.s3.amazonaws.com", False),
        ("https://ec2-1-2-3-4.compute.amazonaws.com", False),
        ("https://s3.amazonaws.com.example", False),
    ],
)
def test_whose_redirects_are_signed(origin, is_amazons):
    assert s3._may_see_keys(f"{origin}/a", "https://s3.amazonaws.com/data/a") == is_amazons


def test_a_failed_request_to_a_cloud_holds_no_signature(web, monkeypatch):
    secret = "hunter" + "2"
    monkeypatch.setenv("AZURE_STORAGE_ENDPOINT", web.url)
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_NAME", "signed")
    monkeypatch.setenv("AZURE_STORAGE_SAS_KEY", f"sv=1&sig={secret}")
    fl.set_storage_options(retries=0)
    web.always = lambda: 503
    with pytest.raises(fl.StorageError, match=r"az://data/a: .*503") as raised:
        read_whole("az://data/a")
    assert secret in web.requests[0][1]
    assert secret not in "".join(traceback.format_exception(raised.value))


def test_keys_are_renewed_before_they_expire(bucket, profile, tmp_path):
    def issue(key, minutes):
        end = datetime.datetime.now(datetime.UTC) + datetime.timedelta(minutes=minutes)
        keys = {"AccessKeyId": key, "SecretAccessKey": "s", "SessionToken": f"token-{key}"}
        (tmp_path / "keys").write_text(json.dumps(keys | {"Version": 1, "Expiration": str(end)}))

    profile.write_text(f"[default]\ncredential_process = cat {tmp_path}/keys\n")
    for key, minutes in [("first", 5), ("second", 60), ("third", 60)]:
        issue(key, minutes)
        version_of("s3://data/a")
    assert bucket.signers == ["first", "second", "second"]
    assert bucket.headers[-1]["x-amz-security-token"] == "token-second"


def test_a_profile_is_read_again_when_its_keys_have_expired(bucket, profile):
    for key in ("first", "second"):
        profile.write_text(f"[default]\naws_access_key_id = {key}\naws_secret_access_key = s\n")
        assert read_whole("s3://data/a").data == b"a"
        bucket.faults = [(400, {}, b"<Error><Code>ExpiredToken</Code></Error>")]
    assert bucket.signers == ["first", "first", "second"]


def test_a_profile_gives_the_endpoint_and_region(bucket, profile, monkeypatch):
    bucket.region = "eu-west-3"
    profile.write_text(
        f"[profile work]\nendpoint_url = {bucket.url}\nregion = eu-west-3\n"
        "aws_access_key_id = worker\naws_secret_access_key = s\n"
    )
    monkeypatch.setenv("AWS_PROFILE", "work")
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    assert read_whole("s3://data/a").data == b"a"
    assert bucket.signers == ["worker"]


def test_without_keys(bucket, profile, monkeypatch):
    fl.set_storage_options(retries=0)
    with pytest.raises(PermissionError, match="s3://data/a: no credentials"):
        read_whole("s3://data/a")
    monkeypatch.setenv("AWS_SKIP_SIGNATURE", "true")
    monkeypatch.setenv("AWS_PROFILE", "")
    assert read_whole("s3://data/a").data == b"a"
    monkeypatch.delenv("AWS_SKIP_SIGNATURE")
    secret = "hunter" + "2"
    profile.write_text(
        f"[default]\ncredential_process = {sys.executable} -c 'exit(\"{secret}\")'\n"
    )
    with pytest.raises(PermissionError, match="could not get credentials") as raised:
        read_whole("s3://data/a")
    assert secret not in str(raised.value) and raised.value.__context__ is None
    monkeypatch.setenv("AWS_PROFILE", "absent")
    with pytest.raises(fl.StorageError, match="no AWS profile named 'absent'"):
        read_whole("s3://data/a")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "tester")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-a-secret")
    assert read_whole("s3://data/a").data == b"a"
    assert bucket.signers == [None, "tester"]


def test_no_page_crashes_the_parser(bucket):
    draw, bucket.keys = random.Random(0), ["a b", "c", "d"]
    page = bucket.page({"encoding-type": "url"})
    assert parse_page(page) == (["a b", "c"], "2")
    for end in range(len(page)):
        with pytest.raises(Fault):
            parse_page(page[:end])
    for _ in range(5000):
        at, noise = draw.randrange(len(page)), draw.choice([b"&#1;", b"&#x1F;", b"%", b"<", b""])
        with contextlib.suppress(Fault):
            keys, _ = parse_page(page[:at] + (noise or draw.randbytes(2)) + page[at + 1 :])
            assert len(keys) <= 2
