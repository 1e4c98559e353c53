//! The steps of CI.
//!
//! All build in the dev profile with the features of a plain `cargo test`, so each dependency is compiled
//! once, and checked once more for clippy.

use crate::shell::{Result, command, root, run, target};
use crate::{minio, python};

pub(crate) fn lint(_: &[&str]) -> Result {
    run(command("cargo").args(["fmt", "--all", "--check"]))?;
    run(python::tool("ruff")?.arg("check"))?;
    run(python::tool("ruff")?.args(["format", "--check"]))?;
    run(&mut python::tool("mypy")?)?;
    run(command("cargo").args(["clippy", "--workspace", "--all-targets", "--", "-D", "warnings"]))?;
    lint_fuzz_targets()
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
