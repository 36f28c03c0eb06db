"""Against SeaweedFS, a real S3 server that the tests start on loopback."""

import base64
import concurrent.futures
import contextlib
import json
import shutil

import boto3
import numpy as np
import pytest
from botocore.config import Config

import feedline as fl
from feedline.storage.listing import expand
from feedline.storage.reading import read_range, read_whole, version_of
from support.loaders import AUGMENT, epoch
from support.media import write_shards
from support.servers import background, free_ports, wait_for

KEY, SECRET = "tester", "not-a-secret"


def program(name):
    if path := shutil.which(name):
        return path
    pytest.skip(f"{name} is not on the PATH")


@pytest.fixture(scope="module")
def seaweed(tmp_path_factory):
    folder, ports = tmp_path_factory.mktemp("seaweed"), iter(free_ports(9))
    identity = {
        "name": KEY,
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin", "Read", "List", "Write"],
    }
    anyone = {"name": "anonymous", "actions": ["Read:public", "List:public"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity, anyone]}))
    s3_port = next(ports)
    flags = [
        f"-{name}={next(ports)}"
        for name in (
            "master.port",
            "master.port.grpc",
            "volume.port",
            "volume.port.grpc",
            "filer.port",
            "filer.port.grpc",
            "s3.port.grpc",
        )
    ]
    command = [
        program("weed"),
        "server",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        f"-dir={folder}",
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=64",
        "-volume.max=64",
        "-s3",
        "-s3.port.iceberg=0",
        f"-s3.port={s3_port}",
        f"-s3.config={folder}/s3.json",
        *flags,
    ]
    endpoint = f"http://127.0.0.1:{s3_port}"
    client = boto3.client(
        "s3",
        endpoint_url=endpoint,
        aws_access_key_id=KEY,
        aws_secret_access_key=SECRET,
        region_name="us-east-1",
        config=Config(retries={"total_max_attempts": 4}, signature_version="s3v4"),
    )
    with background(command, cwd=folder):
        wait_for(lambda: client.create_bucket(Bucket="data"))
        wait_for(lambda: client.put_object(Bucket="data", Key="ready", Body=b"1"))
        yield endpoint, client


@pytest.fixture
def s3(seaweed, monkeypatch):
    endpoint, client = seaweed
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    return client


def upload(put, folder, prefix):
    files = [path for path in folder.rglob("*") if path.is_file()]
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(
            pool.map(
                lambda path: put(f"{prefix}/{path.relative_to(folder)}", path.read_bytes()), files
            )
        )


def put_with(client):
    return lambda key, data: client.put_object(Bucket="data", Key=key, Body=data)


def test_every_source(s3, image_folder, tmp_path):
    put, base = put_with(s3), "s3://data"
    upload(put, image_folder, "images")
    remote, local = (
        fl.Pipeline(fl.ImageFolder(root, AUGMENT), shuffle=True).batch(5)
        for root in (f"{base}/images", image_folder)
    )
    with remote:
        assert epoch(remote) == epoch(local)
    assert remote.state_dict() == local.state_dict()

    upload(put, write_shards(tmp_path, [30, 5, 44]), "shards")
    expected = epoch(fl.Pipeline(fl.TarShards(tmp_path), shuffle=True))
    for pattern in ("*.tar", "{000..002}.tar", ""):
        with fl.Pipeline(fl.TarShards(f"{base}/shards/{pattern}"), shuffle=True) as loader:
            assert epoch(loader) == expected

    put("lists/a+b c.csv", b"path,label\n../images/class0/000.jpg,7\n")
    manifest = fl.Manifest(f"{base}/lists/a+b c.csv")
    np.testing.assert_array_equal(
        fl.decode_image(manifest.resolve(manifest[0]["path"])),
        fl.decode_image(image_folder / "class0/000.jpg"),
    )
    with pytest.raises(FileNotFoundError, match=r"absent\.jpg"):
        fl.decode_image(f"{base}/absent.jpg")


def test_a_listing_of_several_pages(s3, tmp_path):
    for number in range(1100):
        (tmp_path / f"c{number % 2}").mkdir(exist_ok=True)
        (tmp_path / f"c{number % 2}/{number}.jpg").write_bytes(b"x")
    upload(put_with(s3), tmp_path, "many")
    remote, local = fl.ImageFolder("s3://data/many/"), fl.ImageFolder(tmp_path)
    assert [image.source.removeprefix("s3://data/many") for image, _ in remote] == [
        image.source.removeprefix(str(tmp_path)) for image, _ in local
    ]


@pytest.mark.parametrize("option", [None, "AWS_ALLOW_INVALID_CERTIFICATES"])
def test_keys_that_need_escapes_are_signed_rightly(s3, monkeypatch, option):
    if option:
        monkeypatch.setenv(option, "false")
    names = sorted(["a b+c", "100%41", "é=(1)*'~!", "x?y#z&,;:@$"])
    for name in names:
        put_with(s3)(f"odd é+/{name}", name.encode())
    urls = expand("s3://data/odd é+/*")
    assert [bytes(read_whole(url).data).decode() for url in urls] == names
    assert read_range(urls[0], version_of(urls[0]), 1, 3) == b"00"


def test_credentials(s3, image_folder, tmp_path, monkeypatch):
    s3.upload_file(str(image_folder / "class0/000.jpg"), "data", "one.jpg")
    fl.set_cache(tmp_path / "cache")
    signed = s3.generate_presigned_url("get_object", {"Bucket": "data", "Key": "one.jpg"})
    assert fl.decode_image(signed).shape == fl.decode_image(signed).shape == (40, 90, 3)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(PermissionError, match=r"s3://data/one\.jpg"):
        fl.decode_image("s3://data/one.jpg")
    (tmp_path / "credentials").write_text(
        f"[work]\naws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}\n"
    )
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.setenv("AWS_PROFILE", "work")
    # Should the profile be missed, the search for keys ends on loopback too.
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", "http://127.0.0.1:1")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert fl.decode_image("s3://data/one.jpg").shape == (40, 90, 3)


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_a_public_bucket(s3, seaweed, monkeypatch, scheme):
    """Google's XML API is S3's, so SeaweedFS stands in for it."""
    monkeypatch.setenv("AWS_SKIP_SIGNATURE", "true")
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", seaweed[0])
    with contextlib.suppress(s3.exceptions.ClientError):  # the other case has made it
        s3.create_bucket(Bucket="public")
    for name in ("a b", "c/d"):
        wait_for(lambda name=name: s3.put_object(Bucket="public", Key=f"x/{name}", Body=b"0123"))
    (url,) = expand(f"{scheme}://public/x/*")
    assert read_range(url, version_of(url), 1, 3) == b"12"
    with pytest.raises(PermissionError):
        read_whole(f"{scheme}://data/ready")


@pytest.mark.parametrize("scheme", ["gs", "az"])
def test_other_clouds_ask_for_the_right_object(web, image_folder, monkeypatch, scheme):
    """No emulator of these is used, so authentication is not tested."""
    shutil.copytree(image_folder, web.root / "bucket")
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", web.url)
    monkeypatch.setenv("AZURE_STORAGE_ENDPOINT", web.url)
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_NAME", KEY)
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", base64.b64encode(SECRET.encode()).decode())
    np.testing.assert_array_equal(
        fl.decode_image(f"{scheme}://bucket/class0/000.jpg"),
        fl.decode_image(image_folder / "class0/000.jpg"),
    )
