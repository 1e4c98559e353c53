//! The steps of CI.
//!
//! All build in the dev profile with the features of a plain `cargo test`, so each dependency is compiled
//! once, and checked once more for clippy.

use crate::shell::{Result, command, output, root, run, target};
use crate::{minio, python};

pub(crate) fn lint(_: &[&str]) -> Result {
    run(command("cargo").args(["fmt", "--all", "--check"]))?;
    run(python::tool("ruff")?.arg("check"))?;
    run(python::tool("ruff")?.args(["format", "--check"]))?;
    run(&mut python::tool("mypy")?)?;
    run(command("cargo").args(["clippy", "--workspace", "--all-targets", "--", "-D", "warnings"]))?;
    check_planner_alone()?;
    lint_fuzz_targets()
}

/// `zarr-meta`, and `rechunk` without its engine, promise to need no runtime, no store and no C compiler.
fn check_planner_alone() -> Result {
    let alone = ["--package=rechunk", "--no-default-features"];
    let tree = output(command("cargo").args(["tree", "--edges=normal,build", "--prefix=none"]).args(alone));
    let tree = tree.ok_or("`cargo tree` failed")?;
    let mut names = tree.lines().filter_map(|line| line.split(' ').next());
    if let Some(name) = names.find(|name| ["tokio", "object_store", "cc"].contains(name)) {
        return Err(format!("the planner alone depends on {name}").into());
    }
    run(command("cargo").arg("clippy").args(alone).args(["--", "-D", "warnings"]))
}

/// They have a workspace of their own. With this one's versions and build folder, most of the work is done.
fn lint_fuzz_targets() -> Result {
    std::fs::copy(root().join("Cargo.lock"), root().join("fuzz/Cargo.lock"))?;
    let manifest = "--manifest-path=fuzz/Cargo.toml";
    run(command("cargo").args(["fmt", manifest, "--check"]))?;
    let arguments = ["clippy", manifest, "--no-default-features", "--", "-D", "warnings"];
    run(command("cargo").args(arguments).env("CARGO_TARGET_DIR", target()))
}

pub(crate) fn test(arguments: &[&str]) -> Result {
    minio::serve(command("cargo").arg("test").args(arguments))
}

pub(crate) fn interop(arguments: &[&str]) -> Result {
    // `cargo build` would resolve features without the dev-dependencies, and compile much of the tree again.
    run(command("cargo").args(["test", "--no-run", "--quiet"]))?;
    let zgrid = target().join("debug/zgrid").with_extension(std::env::consts::EXE_EXTENSION);
    minio::serve(python::tool("pytest")?.args(["-q", "tests/interop"]).args(arguments).env("ZGRID", zgrid))
}
