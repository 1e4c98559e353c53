//! Checks that what the release stored, and programs written against it, still work.

use crate::shell::{Result, run, zgrid};
use crate::{package, python, semver};

pub(crate) fn compat(arguments: &[&str]) -> Result {
    match arguments {
        [] => stored().and_then(|()| semver::check()),
        ["stored"] => stored(),
        ["crates"] => semver::check(),
        _ => Err("compat takes `stored`, `crates` or nothing".into()),
    }
}

/// Stored data, and the names of the command and the Python package.
fn stored() -> Result {
    let package = package::build_in_place()?;
    run(python::tool("pytest")?.args(["-q", "tests/compat"]).env("ZGRID", zgrid()).env("PYTHONPATH", package))
}
