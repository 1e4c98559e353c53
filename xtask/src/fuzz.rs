//! A short run of the fuzzer of the codecs, on stable Rust.

use crate::shell::{Result, command, output, root, run, target};

/// What cargo-fuzz passes, less the sanitizer, which needs nightly Rust.
const FLAGS: &str = "--cfg=fuzzing -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=3 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table";

/// `arguments` go to libFuzzer, and replace its defaults here.
pub(crate) fn codecs(arguments: &[&str]) -> Result {
    let host = output(command("rustc").args(["--print", "host-tuple"])).ok_or("rustc names no host")?;
    std::fs::copy(root().join("Cargo.lock"), root().join("fuzz/Cargo.lock"))?;
    // With a named target, build scripts don't get the flags.
    run(command("cargo")
        .args(["run", "--manifest-path=fuzz/Cargo.toml", "--bin=codecs", "--target", &host])
        .args(["--no-default-features", "--features=engine"])
        .arg("--config=profile.dev.package.zarr-codecs.opt-level=2")
        .args(["--", "-seed=1", "-max_total_time=20", "-len_control=0", "-max_len=256", "-verbosity=0"])
        .args(["-print_final_stats=1", "-print_funcs=0"])
        .args(arguments)
        .env("RUSTFLAGS", FLAGS)
        .env("CARGO_TARGET_DIR", target()))
}
