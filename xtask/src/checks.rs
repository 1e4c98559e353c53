//! The steps of CI.
//!
//! All build in the dev profile with the features of a plain `cargo test`, so each dependency is compiled
//! once, and checked once more for clippy.

use crate::shell::{Result, Temporary, command, output, root, run, target, zgrid};
use crate::{minio, python};

pub(crate) fn lint(_: &[&str]) -> Result {
    run(command("cargo").args(["fmt", "--all", "--check"]))?;
    run(python::tool("ruff")?.arg("check"))?;
    run(python::tool("ruff")?.args(["format", "--check"]))?;
    run(&mut python::tool("mypy")?)?;
    run(command("cargo").args(["clippy", "--workspace", "--all-targets", "--", "-D", "warnings"]))?;
    run(command("cargo").args([
        "clippy",
        "--package=rechunk",
        "--no-default-features",
        "--",
        "-D",
        "warnings",
    ]))?;
    check_alone("zarr-meta", "zarr_meta::ChunkGrid::regular(&[9], &[2]).unwrap().chunk_count() == 5")?;
    check_alone("rechunk", r#""time=-1".parse::<rechunk::ChunkSpec>().is_ok()"#)?;
    lint_fuzz_targets()
}

/// `zarr-meta`, and `rechunk` without its engine, promise to need no runtime, no store and no C compiler.
/// So a program outside the workspace, whose features the other crates don't add to, asserts `claim` with one.
fn check_alone(name: &str, claim: &str) -> Result {
    let (program, path) = (Temporary::new("alone")?, root().join("crates").join(name));
    let manifest = format!(
        "package = {{ name = 'alone', edition = '2024' }}\n\
         bin = [{{ name = 'alone', path = 'main.rs' }}]\n\
         dependencies.{name} = {{ path = {path:?}, default-features = false }}\n\
         profile.dev.debug = false\n"
    );
    std::fs::write(program.0.join("Cargo.toml"), manifest)?;
    std::fs::write(program.0.join("main.rs"), format!("fn main() {{ assert!({claim}); }}"))?;
    std::fs::copy(root().join("Cargo.lock"), program.0.join("Cargo.lock"))?;
    let cargo = || {
        let mut cargo = command("cargo");
        cargo.current_dir(&program.0).env("CARGO_TARGET_DIR", target());
        cargo
    };
    let tree = output(cargo().args(["tree", "--edges=normal,build", "--prefix=none"]));
    let tree = tree.ok_or("`cargo tree` failed")?;
    let is_heavy =
        |name: &&str| ["tokio", "object_store", "cc", "cmake"].contains(name) || name.ends_with("-sys");
    if let Some(heavy) = tree.lines().filter_map(|line| line.split(' ').next()).find(is_heavy) {
        return Err(format!("{name} alone depends on {heavy}").into());
    }
    run(cargo().args(["run", "--quiet"]))
}

/// They have a workspace of their own. With this one's versions and build folder, most of the work is done.
fn lint_fuzz_targets() -> Result {
    std::fs::copy(root().join("Cargo.lock"), root().join("fuzz/Cargo.lock"))?;
    let manifest = "--manifest-path=fuzz/Cargo.toml";
    run(command("cargo").args(["fmt", manifest, "--check"]))?;
    let arguments =
        ["clippy", manifest, "--no-default-features", "--features=parsers", "--", "-D", "warnings"];
    run(command("cargo").args(arguments).env("CARGO_TARGET_DIR", target()))
}

pub(crate) fn test(arguments: &[&str]) -> Result {
    minio::serve(command("cargo").arg("test").args(arguments).env("ZGRID_TEST_ALL", "1"))
}

pub(crate) fn interop(arguments: &[&str]) -> Result {
    // `cargo build` would resolve features without the dev-dependencies, and compile much of the tree again.
    run(command("cargo").args(["test", "--no-run", "--quiet"]))?;
    minio::serve(python::tool("pytest")?.args(["-q", "tests/interop"]).args(arguments).env("ZGRID", zgrid()))
}
