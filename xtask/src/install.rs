//! The ways to install zgrid, each tried outside the checkout on the job of the README, which turns
//! netCDF files into Zarr.
//!
//! They start from a clone, so they see only what is committed. Each is a release build: to save time, set
//! `CARGO_PROFILE_RELEASE_OPT_LEVEL=0` and `CARGO_PROFILE_RELEASE_LTO=false`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use crate::shell::{Result, Temporary, command, root, run, target};
use crate::{package, python};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const LIBRARIES: [&str; 9] = [
    "zarr-meta",
    "zarr-dataset",
    "zarr-codecs",
    "zarr-array",
    "zarr-refs",
    "zarr-manifest",
    "zarr-icechunk",
    "rechunk",
    "grid-introspect",
];

/// The job's source, from a route's folder. The pattern is zgrid's to expand.
const FILES: &str = "../clone/data/daily/*.nc";

/// Installs into a folder, from the clone beside it.
type Route = fn(&Path) -> Result;

const ROUTES: [(&str, Route); 4] =
    [("cargo-git", cargo_git), ("crates", crates), ("wheel", wheel), ("pip-git", pip_git)];

pub(crate) fn install(chosen: &[&str]) -> Result {
    if let Some(unknown) = chosen.iter().find(|name| ROUTES.iter().all(|(route, _)| route != *name)) {
        return Err(
            format!("there is no route `{unknown}`; they are {:?}", ROUTES.map(|(name, _)| name)).into()
        );
    }
    let work = Temporary::new("install")?;
    run(command("git").args(["clone", "--quiet"]).arg(root()).arg(work.0.join("clone")))?;
    for (name, route) in ROUTES.iter().filter(|(name, _)| chosen.is_empty() || chosen.contains(name)) {
        let (start, home) = (Instant::now(), work.0.join(name));
        std::fs::create_dir(&home)?;
        route(&home)?;
        let chunks = ["--chunks", "time=-1,lat=6,lon=12"];
        run(at(&home, home.join("bin/zgrid")).args(["rechunk", FILES, "series.zarr"]).args(chunks))?;
        check(&home, "series.zarr")?;
        eprintln!("{name} passed in {} s", start.elapsed().as_secs());
    }
    Ok(())
}

/// Has xarray compare what a job wrote with the files that it read.
fn check(home: &Path, written: &str) -> Result {
    const CHECK: &str = "
import sys, xarray
files, series = xarray.open_mfdataset(sys.argv[1], data_vars='minimal'), xarray.open_zarr(sys.argv[2])
xarray.testing.assert_equal(series, files)
assert series.t2m.encoding['chunks'] == (28, 6, 12)";
    run(python::tool("python")?.current_dir(home).args(["-c", CHECK, FILES, written]))
}

fn clone(home: &Path) -> PathBuf {
    home.with_file_name("clone")
}

/// All routes build in one folder, so that most dependencies are compiled once.
fn at(folder: &Path, program: impl AsRef<OsStr>) -> Command {
    let mut command = command(program);
    command.current_dir(folder).env("CARGO_TARGET_DIR", target());
    // The checkout's cargo settings reach xtask through the environment. A user has none of them.
    command.env_remove("PYO3_NO_PYTHON").env_remove("PYO3_BUILD_EXTENSION_MODULE");
    command
}

fn cargo_git(home: &Path) -> Result {
    let url = format!("file://{}", clone(home).display());
    run(at(home, "cargo").args(["install", "--locked", "--git", &url, "zgrid", "--root", "."]))
}

/// The unpacked crates stand in for the registry.
fn crates(home: &Path) -> Result {
    let names = || LIBRARIES.into_iter().chain(["zgrid"]);
    run(at(&clone(home), "cargo")
        .args(["package", "--locked"])
        .args(names().map(|name| format!("-p{name}"))))?;
    for name in names() {
        run(at(home, "tar").arg("-xmzf").arg(target().join(format!("package/{name}-{VERSION}.crate"))))?;
    }
    let patch = |name| format!("--config=patch.crates-io.{name}.path='{}/{name}-{VERSION}'", home.display());
    run(at(home, "cargo")
        .args(["install", "--path", &format!("zgrid-{VERSION}"), "--root", "."])
        .args(LIBRARIES.map(patch)))
}

fn wheel(home: &Path) -> Result {
    pip(home, package::build_wheel(&clone(home), &home.join("wheels"))?)
}

fn pip_git(home: &Path) -> Result {
    pip(home, format!("git+file://{}", clone(home).display()))
}

fn pip(home: &Path, requirement: impl AsRef<OsStr>) -> Result {
    const JOB: &str = "
import sys, zgrid
zgrid.rechunk(sys.argv[1], 'python.zarr', {'time': -1, 'lat': 6, 'lon': 12})";
    run(python::tool("python")?.args(["-m", "venv"]).arg(home))?;
    run(at(home, home.join("bin/pip")).args(["install", "--quiet", "--no-compile"]).arg(requirement))?;
    run(at(home, home.join("bin/python")).args(["-c", JOB, FILES]))?;
    check(home, "python.zarr")
}
