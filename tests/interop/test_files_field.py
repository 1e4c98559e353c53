"""Real files from other projects. ZGRID_FIELD_STORES names the folder that holds `files.tar.xz`."""

import os
import re
import tarfile
from pathlib import Path

import hdf5plugin  # noqa: F401
import pytest
from files import assert_like_h5py, assert_like_netcdf4, assert_like_xarray, opened, refuse, run, succeed

#: Each has variables that Zarr can't hold, or a filter that zgrid lacks. The rest of it must still be right.
REFUSED = {"compound_datasets_latest.hdf5", "zfp_054.h5"}
#: xarray can't open these.
BEYOND_XARRAY = {"CRM032_test1.nc", "ref_tst_compounds.nc"}


@pytest.fixture(scope="module")
def field(tmp_path_factory):
    if "ZGRID_FIELD_STORES" not in os.environ:
        assert "corpus" not in os.environ.get("ZGRID_TEST_REQUIRE", "").split(","), "the corpus is missing"
        pytest.skip("set ZGRID_FIELD_STORES to a folder with files.tar.xz")
    archive = Path(os.environ["ZGRID_FIELD_STORES"]) / "files.tar.xz"
    folder = tmp_path_factory.mktemp("field")
    with tarfile.open(archive) as tar:
        tar.extractall(folder, filter="data")
    return folder / "files"


@pytest.mark.parametrize("kind", ["netcdf3", "netcdf4", "hdf5", "made"])
def test_each_file(field, kind, tmp_path, subtests):
    paths = sorted(path for path in (field / kind).rglob("*") if path.is_file())
    assert paths
    for path in paths:
        with subtests.test(path.name):
            copy, left_out = tmp_path / f"{path.name}.zarr", []
            job = ["rechunk", path, copy, "--chunks", "auto"]
            while (done := run(*job, *(f"--drop-vars={name}" for name in left_out))).returncode != 0:
                assert path.name in REFUSED, done.stderr
                left_out.append(re.search(r'--drop-vars "(.*)"', done.stderr)[1])
            assert bool(left_out) == (path.name in REFUSED)
            if kind == "hdf5" or path.suffix == ".h5":
                assert_like_h5py(copy, path, left_out)
                continue
            assert_like_netcdf4(copy, path)
            if path.name not in BEYOND_XARRAY:
                assert_like_xarray(copy, opened([path]))


def test_each_series(field, tmp_path, subtests):
    series = [sorted(folder.iterdir()) for folder in sorted(field.glob("netcdf?/*/"))]
    series.append(sorted(field.glob("made/repacked_*.nc")))
    assert len(series) > 1
    for nth, paths in enumerate(series):
        with subtests.test(paths[0].parent.name):
            copy, named, left_out = tmp_path / f"{nth}.zarr", paths[::-1], []
            dimension = "t" if paths[0].parent.name == "made" else "time"
            if paths[0].parent.name == "sao-stations-hourly":
                assert "--concat" in refuse("rechunk", *paths, copy)
                dimension, named = "report", [*paths, "--concat", "report"]
                # The first hour has variables that the others lack.
                left_out = re.search(r'--drop-vars "(.*)"', refuse("rechunk", *named, copy))[1].split(",")
                named += ["--drop-vars", ",".join(left_out)]
            succeed("rechunk", *named, copy, "--chunks", f"{dimension}=500")
            assert_like_xarray(copy, opened(paths, dimension, drop_variables=left_out))
