"""The command on a real S3 server: killed, resumed, and read back by zarr-python."""

import hashlib
import hmac
import os
import re
import subprocess
import time
import urllib.request
import uuid
from pathlib import Path

import numpy as np
import pytest
import zarr
from command import MIB, command, measure
from files import assert_like_xarray, opened, succeed

KEY, SECRET = "zgrid-test", "zgrid-test-secret"


@pytest.fixture
def endpoint(monkeypatch):
    endpoint = os.environ["ZGRID_TEST_S3"]
    assert endpoint.startswith("http://127.0.0.1:")
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in {"ENDPOINT_URL": endpoint, "ACCESS_KEY_ID": KEY, "SECRET_ACCESS_KEY": SECRET}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    return endpoint


def ask(endpoint, key="", query="", body=None):
    """Gets from the bucket, or puts a body, with a request that doesn't rest on zgrid."""
    now, payload = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()), "UNSIGNED-PAYLOAD"
    headers = {"host": endpoint.removeprefix("http://"), "x-amz-content-sha256": payload, "x-amz-date": now}
    names, scope = ";".join(headers), f"{now[:8]}/us-east-1/s3/aws4_request"
    method = "GET" if body is None else "PUT"
    request = [method, f"/zgrid/{key}", query, *(f"{k}:{v}" for k, v in headers.items()), "", names, payload]
    digest = hashlib.sha256("\n".join(request).encode()).hexdigest()
    signed = f"AWS4{SECRET}".encode()
    for part in [*scope.split("/"), f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{digest}"]:
        signed = hmac.digest(signed, part.encode(), "sha256")
    signature = f"Credential={KEY}/{scope}, SignedHeaders={names}, Signature={signed.hex()}"
    headers["authorization"] = f"AWS4-HMAC-SHA256 {signature}"
    with urllib.request.urlopen(
        urllib.request.Request(f"{endpoint}/zgrid/{key}?{query}", body, headers, method=method)
    ) as reply:
        return reply.read()


@pytest.mark.parametrize("again", ["--resume", "--overwrite"])
def test_a_killed_upload_leaves_nothing_behind(source, tmp_path, endpoint, again):
    data = np.random.default_rng(0).integers(0, 2**63, (128, 256, 512))
    zarr.create_array(source, data=data, chunks=(1, 256, 512), compressors=None)
    name = uuid.uuid4().hex
    # Each shard is twice the limit.
    layout = ["--chunks", "8,128,128", "--shards", "64,256,512", "--max-mem", "32MiB"]
    job = ["rechunk", source, f"s3://zgrid/{name}", *layout]

    with subprocess.Popen(command(*job)) as doomed:
        try:
            while name.encode() not in ask(endpoint, query="uploads="):
                assert doomed.poll() is None, "it ended before an upload was seen"
        finally:
            doomed.kill()
    assert subprocess.run(command("info", job[2]), capture_output=True, check=False).returncode == 1

    _, peak = measure(*job, again)
    assert peak <= 64 * MIB
    assert name.encode() not in ask(endpoint, query="uploads=")
    keys = re.findall("<Key>(.*?)</Key>", ask(endpoint, query=f"list-type=2&prefix={name}").decode())
    assert keys == [f"{name}/{key}" for key in ["c/0/0/0", "c/1/0/0", "zarr.json"]]
    for key in keys:
        (tmp_path / key).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / key).write_bytes(ask(endpoint, key))
    assert np.array_equal(zarr.open_array(tmp_path / name, mode="r")[...], data)


def test_a_glob_of_files_in_a_bucket(tmp_path, endpoint):
    daily, name = sorted((Path(__file__).parents[2] / "data/daily").glob("*.nc")), uuid.uuid4().hex
    for nth, path in enumerate(daily):
        ask(endpoint, f"{name}/{nth % 2}/{path.name}", body=path.read_bytes())
    succeed("rechunk", f"s3://zgrid/{name}/*/*.nc", tmp_path / "copy.zarr", "--chunks", "time=-1")
    assert_like_xarray(tmp_path / "copy.zarr", opened(daily, "time"))
    succeed("verify", f"s3://zgrid/{name}/**/2024-01-0[1-7].nc/t2m", tmp_path / "copy.zarr/t2m")
