//! Checks, fixtures and test servers, run the same way on a desk and in CI.
//!
//! - Tools are installed under `target/tools`, and nowhere else.
//! - Servers listen on loopback, and stop with the task that started them.

mod azurite;
mod bench;
mod checks;
mod compat;
mod fuzz;
mod install;
mod minio;
mod package;
mod python;
mod semver;
mod server;
mod shell;

use std::process::ExitCode;
use std::time::Instant;

use shell::{Result, command, run};

const USAGE: &str = "\
usage: cargo xtask TASK

  ci [--skip STEP]...   every step below, in this order
    lint                rustfmt, clippy, ruff and mypy
    test                `cargo test`, with an S3 server
    interop [ARGS]      zarr-python, xarray and TensorStore read what zgrid wrote; ARGS go to pytest
    python [ARGS]       the Python package's tests, on a debug build and an S3 server; ARGS go to pytest
    fuzz [ARGS]         fuzz the codecs for 20 seconds; ARGS go to libFuzzer
    compat [PART]       what the release stored or offered still works; a PART is stored or crates
  wheel                 build the sdist, and a release wheel from that, in target/wheels
  install [ROUTE]...    install the last commit elsewhere and run a job: cargo-git, crates, wheel, pip-git
  minio -- COMMAND      run a command with an S3 server, whose address is in ZGRID_TEST_S3
  azurite               run the store tests and whole jobs on Microsoft's emulator of Azure; it needs npm
  bench [SCRIPT] [ARGS] time a release build beside its peers; SCRIPT names another file of bench/
  fixtures              write data/ and tests/fixtures/ again with xarray and zarr-python";

type Step = fn(&[&str]) -> Result;

const STEPS: &[(&str, Step)] = &[
    ("lint", checks::lint),
    ("test", checks::test),
    ("interop", checks::interop),
    ("python", package::test),
    ("fuzz", fuzz::codecs),
    ("compat", compat::compat),
];

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let outcome = match arguments[..] {
        _ if semver::is_called_as_rustdoc() => semver::rustdoc(&arguments),
        ["ci", ref rest @ ..] => ci(rest),
        ["minio", "--", program, ref rest @ ..] => minio::serve(command(program).args(rest)),
        ["bench", ref rest @ ..] => bench::bench(rest),
        ["install", ref routes @ ..] => install::install(routes),
        ["azurite"] => azurite::test(),
        ["wheel"] => package::wheel(),
        ["fixtures"] => python::tool("python").and_then(|mut python| run(python.arg("tests/generate.py"))),
        [name, ref rest @ ..] if let Some((_, step)) = STEPS.iter().find(|(step, _)| *step == name) => {
            step(rest)
        }
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn ci(arguments: &[&str]) -> Result {
    let mut steps = STEPS.to_vec();
    for pair in arguments.chunks(2) {
        let skipped = steps.iter().position(|(name, _)| pair == ["--skip", name]);
        steps.remove(skipped.ok_or_else(|| format!("can't read `{}`\n{USAGE}", pair.join(" ")))?);
    }
    for (name, step) in steps {
        let start = Instant::now();
        step(&[])?;
        eprintln!("{name} passed in {} s", start.elapsed().as_secs());
    }
    Ok(())
}
