"""The examples of the manual and of `--help` run as they are printed.

docs/testing.md says what each kind of block must do. `tests/manual` runs the Rust ones.
"""

import os
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import icechunk
import numpy as np
import pytest
import xarray as xr
import zarr
import zgrid

ROOT = Path(__file__).parents[3]
#: The reason why it isn't run, its language, its code, and the output that is shown right after it.
BLOCK = re.compile(
    r"^(?:<!-- not run: ([^\n]+) -->\n)?```([^\n]*)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?",
    re.DOTALL | re.MULTILINE,
)
RUN_HERE = ("python", "sh", "console")
PAGES = [
    page for pattern in ("*.md", "docs/*.md", "crates/*/README.md") for page in sorted(ROOT.glob(pattern))
]
TIME_TAKEN = re.compile(r"in [\d.]+ s( \(.*?/s\))?")
#: These make their own `maps.zarr`.
SELF_CONTAINED = ("python.md", "clusters.md")
# `repo diff` and `check` answer with their exit code. An error is seen on stderr.
PRELUDE = """
zgrid() { "$PYTHON" -m zgrid "$@" || [[ "$*" =~ ^(repo diff|check) ]]; }
cargo() { [ "$1 $2" = "run --" ] && zgrid "${@:3}"; }
python3() { "$PYTHON" "$@"; }
# Stands in for Slurm: it runs the tasks of an array in turn, at once.
sbatch() {
    local last=0
    [[ "$*" =~ --array\\ 0-([0-9]+) ]] && last=${BASH_REMATCH[1]}
    for SLURM_ARRAY_TASK_ID in $(seq 0 $last); do eval "${@: -1}" >&2 || return; done
    echo 1
}
"""

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    """What the examples take the reader to have."""
    folder = tmp_path_factory.mktemp("given")
    maps = xr.open_zarr(ROOT / "data/weather.zarr", chunks=None).load()
    shutil.copytree(ROOT / "data/weather.zarr", folder / "maps.zarr")
    shutil.copytree(ROOT / "data/daily", folder / "daily")
    today = maps.isel(time=slice(4)).drop_encoding()
    today.assign_coords(time=today.time + np.timedelta64(7, "D")).to_zarr(folder / "today.zarr")
    zgrid.create_array(folder / "mask.zarr", data=maps.land.values)

    repo = zgrid.Repository.create(folder / "forecast.repo")
    repo.create_tag("v1", zgrid.rechunk(folder / "maps.zarr", repo).snapshot_id)
    with zgrid.Repository.create(folder / "monthly.repo").transaction(message="A quarter") as store:
        zgrid.create_array(store, "rain", data=np.ones(90), chunks=[[31, 28, 31]], dimension_names=["time"])
    zarr.create_group(folder / "april.zarr")
    zgrid.create_array(folder / "april.zarr", "rain", data=np.ones(30), dimension_names=["time"])
    storage = icechunk.local_filesystem_storage(str(folder / "forecast.icechunk"))
    with icechunk.Repository.create(storage).transaction("main", message="A day") as store:
        today.to_zarr(store, consolidated=False)

    axes = [{"name": name, "type": "space"} for name in "zyx"]
    placed = [[{"type": "scale", "scale": [2.0, size, size]}] for size in (0.5, 1.0)]
    datasets = [{"path": str(level), "coordinateTransformations": placed[level]} for level in range(2)]
    scales = [{"version": "0.4", "axes": axes, "datasets": datasets}]
    image = zarr.create_group(folder / "image.zarr", zarr_format=2, attributes={"multiscales": scales})
    for level, edge in enumerate([64, 32]):
        image.create_array(str(level), data=np.ones((4, edge, edge), "u1"), chunks=(1, 64, 64))
    grid = {"shape": (90, 100, 360), "chunks": (30, 20, 30), "shards": (30, 60, 150), "codec": "zstd:3"}
    names = ["time", "lat", "lon"]
    zgrid.create_array(
        folder / "a.zarr", "temp", dtype="f4", fill_value=np.nan, dimension_names=names, **grid
    )
    return folder


@pytest.fixture
def shell(tmp_path, monkeypatch, s3):
    """Runs a script in a new folder, with the test server behind `s3://bucket`, and returns its output."""
    bucket, options = s3
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "data", "data")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")} | {
        "PYTHON": sys.executable,
        "AWS_ENDPOINT_URL": options["endpoint"],
        "AWS_ACCESS_KEY_ID": options["access_key_id"],
        "AWS_SECRET_ACCESS_KEY": options["secret_access_key"],
    }

    @cache
    def upload():
        zgrid.rechunk(ROOT / "data/weather.zarr", f"{bucket}/maps.zarr", storage_options=options)

    def run(script):
        assert "://" not in script.replace("s3://bucket/", ""), "an example may reach no other server"
        if "s3://bucket/maps.zarr" in script:
            upload()
        line = ["bash", "-e", "-c", PRELUDE + script.replace("s3://bucket", bucket)]
        done = subprocess.run(line, env=environment, capture_output=True, text=True, check=False)
        assert done.returncode == 0 and not re.search("error:|warning:", done.stderr), script + done.stderr
        return done.stdout

    return run


def blocks_to_run(page):
    return [block[1:] for block in BLOCK.findall(page.read_text()) if block[1] in RUN_HERE]


def assert_shows(printed, shown):
    """Times may differ, and a line of `…` stands for one or more."""
    printed, shown = (TIME_TAKEN.sub("in some time", text) for text in (printed, shown))
    pattern = "".join(r"(.*\n)+" if line == "…\n" else re.escape(line) for line in shown.splitlines(True))
    assert re.fullmatch(pattern, printed), f"the manual shows\n{shown}\nbut the command prints\n{printed}"


@pytest.mark.parametrize(
    "page", list(filter(blocks_to_run, PAGES)), ids=lambda page: str(page.relative_to(ROOT))
)
def test_a_page(page, shell, given, request):
    if page.name not in SELF_CONTAINED:
        shutil.copytree(given, ".", dirs_exist_ok=True)
    if page.name == "clusters.md":
        request.getfixturevalue("client")
    names = {"__name__": "manual"}
    # A reader's zarr-python has this switch off.
    with zarr.config.set({"array.rectilinear_chunks": False}):
        for language, code, shown in blocks_to_run(page):
            if language == "python":
                exec(compile(code, page.name, "exec"), names)
            elif language == "console":
                before, *commands = re.split(r"^\$ ", code, flags=re.MULTILINE)
                assert not before, code
                for command in commands:
                    line, _, output = command.partition("\n")
                    assert_shows(shell(line), output)
            elif shown:
                assert_shows(shell(code), shown)
            else:
                shell(code)


def test_a_block_that_is_not_run_says_why():
    for page in PAGES:
        for reason, language, code, _ in BLOCK.findall(page.read_text()):
            runs = language in RUN_HERE or (language == "rust" and page.parent.name == "docs")
            assert language == "text" or runs != bool(reason), f"{page.name}: {code}"


def test_the_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https://)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
            slugs = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
            assert anchor in slugs, f"{page.name}: {path}#{anchor}"


def test_the_help_of_every_command(shell, given, tmp_path, monkeypatch):
    commands, flags = [""], set()
    for command in commands:
        text = shell(f"zgrid {command} --help")
        listed = re.findall(r"^  (\w+)", text.partition("Commands:\n")[2].partition("\n\n")[0], re.MULTILINE)
        commands += [f"{command} {name}".strip() for name in listed if name != "help"]
        flags.update(re.findall(r"--[a-z-]+", text))
        examples = text.partition("Examples:\n")[2].partition("\n\n")[0]
        assert f"zgrid {command}" in examples, text
        # A longer one would be broken in two on a common terminal.
        assert all(line.startswith("  zgrid ") and len(line) <= 80 for line in examples.splitlines()), (
            examples
        )
        folder = command.replace(" ", "-") or "top"
        monkeypatch.chdir(shutil.copytree(given, tmp_path / folder))
        shell(re.sub(r"s3://bucket/(?!maps)", f"s3://bucket/{folder}/", examples))
    assert {"rechunk", "completions", "repo gc"} < set(commands)

    # The flags in the manual's sentences and tables exist too.
    for page in PAGES:
        spans = re.findall(r"`([^`]*)`", BLOCK.sub("", page.read_text()))
        named = " ".join(span for span in spans if re.match(r"--|(zgrid|repo|rechunk|plan|info) ", span))
        assert set(re.findall(r"--[a-z-]+", named)) <= flags, page.name
