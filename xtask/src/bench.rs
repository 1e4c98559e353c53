//! Benchmarks of a release build beside its peers.

use crate::python;
use crate::shell::{Result, command, run, target};

const ZARRS_TOOLS: &str = "zarrs_tools@0.8.1";

/// Runs a script of `bench/`, by default the side-by-side one, with the tools that it times on its `PATH`.
pub(crate) fn bench(arguments: &[&str]) -> Result {
    let (script, arguments) = match arguments {
        [script, rest @ ..] if !script.starts_with('-') => (*script, rest),
        _ => ("side_by_side", arguments),
    };
    run(command("cargo").args(["build", "--release", "--package", "zgrid"]))?;
    let tools = target().join("tools");
    if ["side_by_side", "pyramid"].contains(&script) && !tools.join("bin/zarrs_ome").exists() {
        run(command("cargo")
            .args([
                "install",
                "--locked",
                ZARRS_TOOLS,
                "--features=ome",
                "--bin=zarrs_reencode",
                "--bin=zarrs_ome",
                "--root",
            ])
            .arg(&tools))?;
    }
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let path =
        [target().join("release"), tools.join("bin")].into_iter().chain(std::env::split_paths(&inherited));
    run(python::tool("python")?
        .arg(format!("bench/{script}.py"))
        .args(arguments)
        .env("PATH", std::env::join_paths(path)?))
}
