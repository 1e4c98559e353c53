//! What tests find through the environment.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Says that the current test skips. It goes past the harness's capture, so that a pass doesn't hide it.
pub fn skip(why: &str) {
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    let _ = writeln!(std::io::stderr(), "skipped {test}: {why}");
}

/// Skips for want of `need`, or fails if `ZGRID_TEST_REQUIRE` lists it, as in `s3,corpus`.
fn skip_unless_required(need: &str, why: &str) {
    let required = std::env::var("ZGRID_TEST_REQUIRE").unwrap_or_default();
    assert!(!required.split(',').any(|name| name == need), "ZGRID_TEST_REQUIRE forbids a skip: {why}");
    skip(why);
}

/// Whether `ZGRID_TEST_ALL` asks for the slow tests and for all cases, as in CI.
fn wants_all() -> bool {
    std::env::var_os("ZGRID_TEST_ALL").is_some()
}

/// Whether a slow test is to skip. If so, it says so.
pub fn skips_slow() -> bool {
    if !wants_all() {
        skip("it is slow; set ZGRID_TEST_ALL=1");
    }
    !wants_all()
}

/// The seeds of a random test: a quarter of `all` unless all are wanted, or as many as `ZGRID_TEST_CASES` says.
pub fn cases(all: u64) -> std::ops::Range<u64> {
    let default = if wants_all() { all } else { all.div_ceil(4) };
    0..std::env::var("ZGRID_TEST_CASES")
        .map_or(default, |count| count.parse().expect("ZGRID_TEST_CASES is a number"))
}

/// An unused prefix on the S3 server that `cargo xtask minio` starts.
#[derive(Debug, Clone)]
pub struct S3Place {
    /// `s3://BUCKET/PREFIX`.
    pub location: String,
    /// `http://127.0.0.1:PORT`. Put a [`Server::proxy`](crate::Server::proxy) here to break requests.
    pub endpoint: String,
}

impl S3Place {
    /// The storage options that reach it.
    pub fn options(&self) -> Vec<(&'static str, String)> {
        vec![
            ("endpoint", self.endpoint.clone()),
            ("access_key_id", "zgrid-test".to_owned()),
            ("secret_access_key", "zgrid-test-secret".to_owned()),
            ("region", "us-east-1".to_owned()),
        ]
    }

    /// The same options, as arguments of the command.
    pub fn arguments(&self) -> Vec<String> {
        self.options().iter().map(|(key, value)| format!("--storage-option={key}={value}")).collect()
    }
}

/// A fresh place on the server at `ZGRID_TEST_S3`.
pub fn s3_place() -> Option<S3Place> {
    let Ok(endpoint) = std::env::var("ZGRID_TEST_S3") else {
        skip_unless_required("s3", "it needs an S3 server; run it through `cargo xtask minio`");
        return None;
    };
    assert!(endpoint.starts_with("http://127.0.0.1:"), "ZGRID_TEST_S3 must be http://127.0.0.1:PORT");
    Some(S3Place { location: format!("s3://zgrid/{:032x}", fastrand::u128(..)), endpoint })
}

/// A private copy of stores that other projects wrote, removed on drop.
#[derive(Debug)]
pub struct FieldStores {
    folder: tempfile::TempDir,
}

impl FieldStores {
    /// The folder that holds `index.json` and `stores/`.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// Unpacks the stores in `ZGRID_FIELD_STORES`, a folder with `index.json` and `stores.tar.gz`.
pub fn field_stores() -> Option<FieldStores> {
    let Some(source) = std::env::var_os("ZGRID_FIELD_STORES").map(PathBuf::from) else {
        skip_unless_required(
            "corpus",
            "set ZGRID_FIELD_STORES to a folder with index.json and stores.tar.gz",
        );
        return None;
    };
    let folder = tempfile::tempdir().expect("a temporary folder");
    std::fs::copy(source.join("index.json"), folder.path().join("index.json"))
        .expect("ZGRID_FIELD_STORES is the absolute path of a folder with index.json");
    let archive = source.join("stores.tar.gz");
    let status = Command::new("tar").arg("-xzf").arg(&archive).arg("-C").arg(folder.path()).status();
    assert!(status.expect("tar starts").success(), "can't unpack {}", archive.display());
    Some(FieldStores { folder })
}
