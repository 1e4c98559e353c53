"""Run these through `cargo xtask interop`, which builds the command and names it in ZGRID."""

import subprocess

import cases
import pytest
from command import command


@pytest.fixture(autouse=True)
def permissive():
    with cases.permissive():
        yield


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source.zarr"


@pytest.fixture
def rechunk(source, tmp_path):
    """Rechunks the source with the options given, and returns the target's path."""

    def run(*options, source=source):
        target = tmp_path / f"target{len(list(tmp_path.iterdir()))}.zarr"
        line = command("rechunk", source, target, *options)
        done = subprocess.run(line, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            assert "panicked" not in done.stderr
            raise RuntimeError(done.stderr)
        return target

    return run
