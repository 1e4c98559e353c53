"""The keywords that build levels."""

import numpy as np
import pytest
import zgrid
from zgrid.errors import InvalidError

VALUES = np.arange(48, dtype="u2").reshape(6, 8)


@pytest.fixture
def plane(tmp_path):
    return zgrid.create_array(tmp_path / "plane.zarr", data=VALUES, chunks=(3, 4), dimension_names=["y", "x"])


def test_levels_are_planned_and_built(plane, tmp_path):
    options = {"levels": 2, "downsample": "max", "factors": {"y": 3, "x": 2}}
    assert zgrid.plan(plane, **options).total_bytes == (48 + 8) * 2
    zgrid.rechunk(plane, tmp_path / "image.zarr", **options)
    np.testing.assert_array_equal(zgrid.open_array(tmp_path / "image.zarr/1")[...], VALUES[2::3, 1::2])


def test_levels_go_into_a_repository(plane, tmp_path):
    repo = zgrid.Repository.create(tmp_path / "image.repo")
    zgrid.rechunk(plane, repo, (2, 2), levels="auto", downsample="nearest")
    np.testing.assert_array_equal(zgrid.open_array(repo, "2")[...], VALUES[::4, ::4])


@pytest.mark.parametrize(
    "options", [{"levels": 0}, {"levels": 2.5}, {"downsample": "max"}, {"levels": 2, "downsample": "median"}]
)
def test_bad_levels_are_refused(plane, options):
    with pytest.raises(InvalidError):
        zgrid.plan(plane, **options)
