//! One suite for every kind of store, then what is particular to each.

#[cfg(feature = "cloud")]
mod clouds;
#[cfg(feature = "cloud")]
mod http;
mod local;
// Their processes are lines for `sh`.
#[cfg(all(feature = "cloud", unix))]
mod logins;
#[cfg(feature = "cloud")]
mod s3;
mod suite;
#[cfg(feature = "zip")]
mod zip;

use std::process::Command;
use std::sync::Arc;

use zarr_array::store::{self, ByteRange, Store, StoreResult};

fn open(location: &str, options: &[(&str, &str)]) -> StoreResult<Arc<dyn Store>> {
    store::open(location, &options.iter().copied().collect())
}

/// Bytes that don't repeat, so that a wrong offset shows.
fn noise(len: usize, seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

fn read(store: &dyn Store, key: &str, range: ByteRange) -> StoreResult<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    Ok(store.read(key, range, &mut bytes)?.map(|_| bytes))
}

/// Runs the current test again in a process of its own, where [`child_input`] gives `input`.
fn child(input: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap()]).env("ZGRID_TEST_CHILD", input);
    command
}

fn child_input() -> Option<String> {
    std::env::var("ZGRID_TEST_CHILD").ok()
}

#[cfg(feature = "cloud")]
fn assert_passes(child: &mut Command) {
    let output = child.output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && text.contains("1 passed"), "{text}");
}
