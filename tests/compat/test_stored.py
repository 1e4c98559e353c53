"""What the release stored opens whole, and its unfinished work is finished without starting again."""

import json

import numpy as np
import pytest
import released
import zarr
from released import JOBS, UPDATE, rechunk_line, values, work_of, zgrid, zgrid_json

# What the release itself read, wrote and left alone to finish each.
WORK = json.loads((released.HERE / "work.json").read_text())


def assert_no_more_work(work, name):
    assert work["source_reads"] <= WORK[name]["source_reads"]
    assert work["target_writes"] <= WORK[name]["target_writes"]
    assert set(work["kept"]) >= set(WORK[name]["kept"])


def assert_finished(folder, job):
    source, target = JOBS[job][0], folder / "jobs" / job
    arrays = [path for path in released.SHAPES if path.startswith(source)]
    assert arrays
    for path in arrays:
        copy = zarr.open_array(target / path.removeprefix(source).lstrip("/"), mode="r")
        np.testing.assert_array_equal(copy[...], values(path))
    assert list(target.rglob("*zgrid*")) == []


@pytest.mark.parametrize("job", JOBS)
def test_an_unfinished_job_resumes(folder, job):
    work = work_of(rechunk_line(job, "--resume"), folder, f"jobs/{job}")
    assert_finished(folder, job)
    assert_no_more_work(work, job)


@pytest.mark.parametrize("job", JOBS)
def test_an_unfinished_job_can_be_overwritten(folder, job):
    zgrid(rechunk_line(job, "--overwrite"), folder)
    assert_finished(folder, job)


def test_the_other_parts_of_a_job_finish_it(folder):
    zgrid(rechunk_line("parts", "--finish"), folder, exit_codes=[1])
    for part in ["1/4", "3/4"]:
        zgrid(rechunk_line("parts", f"--stage 0 --part {part}"), folder)
    zgrid(rechunk_line("parts", "--finish"), folder)
    assert_finished(folder, "parts")


def read(folder, array, options=""):
    return np.array(json.loads(zgrid(f"read {array} --format json {options}", folder)))


@pytest.mark.parametrize("copy", ["copy.zarr", "copy.repo"])
def test_a_kept_copy_is_updated(folder, copy):
    rain = values("maps.zarr/rain")
    np.testing.assert_array_equal(read(folder, f"{copy}/rain"), rain)
    work = work_of(f"rechunk maps.repo {copy} {UPDATE}", folder, copy)
    np.testing.assert_array_equal(read(folder, f"{copy}/rain"), np.concatenate([rain[4:], rain[:4] * 0]))
    np.testing.assert_array_equal(read(folder, f"{copy}/snow"), values("maps.zarr/snow"))
    assert_no_more_work(work, copy)


def test_a_repository_of_format_1_is_read_and_changed(folder):
    grid = np.arange(600).reshape(30, 20)
    shifted = np.full_like(grid, -1)
    shifted[3:, :-2] = grid[:-3, 2:]
    shifted[0, 0] = 7
    history = [snapshot["message"] for snapshot in zgrid_json("repo log v1.repo", folder)]
    assert history[:4] == ["written", "shifted", "filled", "expired"]
    np.testing.assert_array_equal(read(folder, "v1.repo/grid"), shifted)
    np.testing.assert_array_equal(read(folder, "v1.repo/g/months"), [*range(31, 90), *[-1] * 31])

    zgrid("repo shift v1.repo g/shards --by -1", folder)
    zgrid("repo gc v1.repo --expire 0s --grace 0s", folder)
    zgrid("repo verify v1.repo", folder)
    np.testing.assert_array_equal(read(folder, "v1.repo/g/shards"), [*range(40, 100), *[-1] * 40])
    np.testing.assert_array_equal(read(folder, "v1.repo/grid", "--ref v1"), grid)
