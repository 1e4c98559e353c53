//! cargo-semver-checks on the published crates, against the release.
//!
//! Left to itself, that tool checks every dependency twice for each crate. So it is given rustdoc's JSON, made
//! in this workspace's build folder, where clippy has already checked the dependencies.

use std::fs;
use std::path::{Path, PathBuf};

use crate::shell::{Result, command, output, root, run, target};

const RELEASE: &str = "d581840";
const TOOL_VERSION: &str = "0.51.0";
const CRATES: [&str; 7] =
    ["zarr-meta", "zarr-codecs", "zarr-array", "zarr-manifest", "rechunk", "grid-introspect", "zgrid"];

/// These have moved to other crates, where the tool doesn't follow. `tests/conformance/released_names.rs` checks them.
const MOVED: [&str; 3] = [
    "struct grid_introspect::repo::CopyReport,",
    "struct grid_introspect::repo::IcechunkOptions,",
    "struct grid_introspect::repo::IcechunkReport,",
];

/// Set while cargo runs xtask in place of rustdoc.
const AS_RUSTDOC: &str = "ZGRID_XTASK_AS_RUSTDOC";

pub(crate) fn check() -> Result {
    if output(command("git").args(["rev-parse", "--verify", &format!("{RELEASE}^{{commit}}")])).is_none() {
        eprintln!("skipped cargo-semver-checks: this clone lacks {RELEASE}; run `git fetch --unshallow`");
        return Ok(());
    }
    let tool = install()?;
    let folder = target().join("semver");
    let (released, current) = (folder.join(RELEASE), folder.join("current"));
    describe(&unpack_release(&folder)?, &released)?;
    describe(root(), &current)?;
    let mut broken = Vec::new();
    for name in CRATES {
        let mut check = command(&tool);
        check.args(["semver-checks", "--release-type=minor"]);
        check.arg("--baseline-rustdoc").arg(released.join(json_name(name)));
        check.arg("--current-rustdoc").arg(current.join(json_name(name)));
        let checked = check.output()?;
        let report = String::from_utf8_lossy(&checked.stdout);
        if !checked.status.success() && !names_only_moved_items(&report) {
            eprintln!("{report}{}", String::from_utf8_lossy(&checked.stderr));
            broken.push(name);
        }
    }
    if broken.is_empty() {
        return Ok(());
    }
    Err(format!("cargo-semver-checks failed for {}", broken.join(", ")).into())
}

/// Each failure in a report lists its items under "Failed in:", up to a blank line.
fn names_only_moved_items(report: &str) -> bool {
    let lists = report.split("Failed in:\n").skip(1);
    let items: Vec<_> = lists.flat_map(|list| list.lines().take_while(|line| !line.is_empty())).collect();
    !items.is_empty() && items.iter().all(|item| MOVED.iter().any(|moved| item.trim().starts_with(moved)))
}

fn json_name(package: &str) -> String {
    format!("{}.json", package.replace('-', "_"))
}

/// The tool's own dev profile optimises its 400 dependencies, which takes far longer than it saves here.
fn install() -> Result<PathBuf> {
    let prefix = target().join("tools/semver-checks");
    let tool = prefix.join("bin/cargo-semver-checks");
    if output(command(&tool).arg("--version")).is_some_and(|version| version.ends_with(TOOL_VERSION)) {
        return Ok(tool);
    }
    let mut install = command("cargo");
    install.args([
        "install",
        "--quiet",
        "--locked",
        "--debug",
        "cargo-semver-checks",
        "--version",
        TOOL_VERSION,
    ]);
    install.arg("--config=profile.dev.debug=false");
    for setting in ["opt-level=0", "debug=false", "debug-assertions=false"] {
        install.arg(format!("--config=profile.dev.package.'*'.{setting}"));
    }
    run(install.arg("--root").arg(prefix))?;
    Ok(tool)
}

fn unpack_release(folder: &Path) -> Result<PathBuf> {
    let (source, archive) = (folder.join("source"), folder.join("source.tar"));
    fs::create_dir_all(&source)?;
    run(command("git").args(["archive", RELEASE, "--output"]).arg(&archive))?;
    run(command("tar").arg("-xf").arg(&archive).arg("-C").arg(&source))?;
    // Under the same version, cargo would take the release's crates and today's for one another.
    let manifest = source.join("Cargo.toml");
    let text = fs::read_to_string(&manifest)?;
    fs::write(manifest, text.replacen("version = \"0.1.0\"", "version = \"0.1.0+released\"", 1))?;
    Ok(source)
}

/// Puts rustdoc's JSON for each published crate of a workspace into `folder`.
fn describe(workspace: &Path, folder: &Path) -> Result {
    let mut doc = command("cargo");
    doc.args(["doc", "--quiet", "--no-deps", "--lib", "--workspace", "--exclude=xtask"]);
    doc.current_dir(workspace).env("CARGO_TARGET_DIR", target());
    run(doc.env("RUSTDOC", std::env::current_exe()?).env(AS_RUSTDOC, "1"))?;
    fs::create_dir_all(folder)?;
    for name in CRATES.map(json_name) {
        fs::rename(target().join("doc").join(&name), folder.join(&name))?;
    }
    Ok(())
}

pub(crate) fn is_called_as_rustdoc() -> bool {
    std::env::var_os(AS_RUSTDOC).is_some()
}

/// rustdoc's JSON is unstable, and needs `RUSTC_BOOTSTRAP`. Were that set for cargo, build scripts would see
/// it, and every dependency would be built again.
pub(crate) fn rustdoc(arguments: &[&str]) -> Result {
    let mut rustdoc = std::process::Command::new("rustdoc");
    rustdoc.args(arguments).env("RUSTC_BOOTSTRAP", "1");
    rustdoc.args(["-Zunstable-options", "--output-format=json", "--cap-lints=allow"]);
    let status = rustdoc.args(["--document-private-items", "--document-hidden-items"]).status()?;
    if status.success() { Ok(()) } else { Err(format!("rustdoc failed with {status}").into()) }
}
