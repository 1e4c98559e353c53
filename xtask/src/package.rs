//! The Python package: its tests, and its wheel.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::fs;
use std::path::{Path, PathBuf};

use crate::shell::{Result, command, root, run, target};
use crate::{minio, python};

pub(crate) fn test(arguments: &[&str]) -> Result {
    let source = build_in_place()?;
    minio::serve(
        python::tool("pytest")?.args(["-q", "crates/python/tests"]).args(arguments).env("PYTHONPATH", source),
    )
}

/// Builds the command and the package, and returns the folder to import the package from.
///
/// maturin would resolve other features than `cargo test`, and compile the whole tree again. So cargo builds
/// the module, and it goes where `maturin develop` would put it.
pub(crate) fn build_in_place() -> Result<PathBuf> {
    run(command("cargo").args([
        "build",
        "--quiet",
        "--workspace",
        "--exclude",
        "xtask",
        "--lib",
        "--tests",
    ]))?;
    let source = root().join("crates/python/python");
    let module = source.join(if cfg!(windows) { "zgrid/_native.pyd" } else { "zgrid/_native.abi3.so" });
    // A Python that has the old one loaded must go on seeing that.
    let _ = fs::remove_file(&module);
    fs::copy(target().join(format!("debug/{DLL_PREFIX}zgrid_native{DLL_SUFFIX}")), module)?;
    Ok(source)
}

pub(crate) fn wheel() -> Result {
    let folder = target().join("wheels");
    let _ = fs::remove_dir_all(&folder);
    build_wheel(root(), &folder).map(drop)
}

/// Building the wheel from the sdist shows that both are whole.
pub(crate) fn build_wheel(checkout: &Path, folder: &Path) -> Result<PathBuf> {
    let mut maturin = python::tool("maturin")?;
    maturin.current_dir(checkout).env("CARGO_TARGET_DIR", target());
    run(maturin.args(["build", "--release", "--sdist", "--out"]).arg(folder))?;
    let mut built = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
    Ok(built.find(|path| path.extension().is_some_and(|end| end == "whl")).ok_or("no wheel was built")?)
}
