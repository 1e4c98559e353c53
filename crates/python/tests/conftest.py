import os
import signal
import uuid

import pytest
import zarr
import zgrid


@pytest.fixture(autouse=True)
def rectilinear_chunks():
    with zarr.config.set({"array.rectilinear_chunks": True}):
        yield


@pytest.fixture
def handled_sigint():
    # A shell starts background jobs with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def session():
    return zgrid.Repository.create(zgrid.in_memory_storage()).writable_session("main")


@pytest.fixture
def repo(tmp_path):
    return zgrid.Repository.create(zgrid.local_filesystem_storage(tmp_path / "repo"))


@pytest.fixture
def s3():
    """A fresh URL on the test server, and the options that reach it."""
    endpoint = os.environ.get("ZGRID_TEST_S3")
    if endpoint is None:
        assert "s3" not in os.environ.get("ZGRID_TEST_REQUIRE", "").split(","), "ZGRID_TEST_S3 is not set"
        pytest.skip("it needs an S3 server; run it through `cargo xtask python`")
    assert endpoint.startswith("http://127.0.0.1:")
    options = {"endpoint": endpoint, "access_key_id": "zgrid-test", "secret_access_key": "zgrid-test-secret"}
    return f"s3://zgrid/{uuid.uuid4().hex}", options


@pytest.fixture(scope="session")
def cluster():
    import dask
    from distributed import LocalCluster

    # By default a killed worker is given up after 15 s, which a busy machine may need to start it again.
    patience = dask.config.set({"distributed.deploy.lost-worker-timeout": "10m"})

    settings = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }
    with (
        patience,
        LocalCluster(
            n_workers=2, threads_per_worker=1, processes=True, memory_limit="2GiB", **settings
        ) as made,
    ):
        yield made


@pytest.fixture
def client(cluster):
    with cluster.get_client() as made:
        made.wait_for_workers(2, timeout=300)
        yield made
