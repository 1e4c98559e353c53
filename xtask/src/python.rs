//! The Python environment that holds the reference libraries and the linters.

use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;

use crate::shell::{Result, command, output, run, target};

/// The oldest Python that zarr-python supports.
const VERSION: &str = "3.12";

/// A program from the environment, which is set up on first use.
pub(crate) fn tool(name: &str) -> Result<Command> {
    static READY: OnceLock<()> = OnceLock::new();
    if READY.get().is_none() {
        install()?;
        READY.get_or_init(|| ());
    }
    let mut tool = command(environment().join(if cfg!(windows) { "Scripts" } else { "bin" }).join(name));
    tool.env("VIRTUAL_ENV", environment());
    Ok(tool)
}

fn environment() -> PathBuf {
    target().join("tools/venv")
}

fn install() -> Result {
    output(command("uv").arg("--version")).ok_or("uv is missing; install it with `pip install uv`")?;
    if !environment().join("pyvenv.cfg").exists() {
        // uv sees only the active one of pyenv's versions, and would download another.
        let python = output(command("pyenv").args(["prefix", VERSION])).unwrap_or_else(|| VERSION.to_owned());
        run(command("uv").args(["venv", "--quiet", "--python", &python]).arg(environment()))?;
    }
    run(command("uv")
        .args(["pip", "install", "--quiet", "--requirement", "tests/requirements.txt"])
        .env("VIRTUAL_ENV", environment()))
}
