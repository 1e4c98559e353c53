//! The Rust examples of the manual compile and, unless they are marked `no_run`, run.
#![cfg(unix)]

type Example = fn() -> Result<(), Box<dyn std::error::Error>>;

/// One test, since the working folder is the whole process's.
#[test]
fn the_examples_run() {
    // An example may end by naming a value.
    #[allow(unused_variables)]
    let examples: &[(&str, bool, Example)] = &include!(concat!(env!("OUT_DIR"), "/examples.rs"));
    assert!(examples.iter().any(|(page, runs, _)| *runs && page.ends_with("arrays.md")));
    for (page, _, example) in examples.iter().filter(|(_, runs, _)| *runs) {
        let folder = tempfile::tempdir().unwrap();
        std::env::set_current_dir(&folder).unwrap();
        std::os::unix::fs::symlink(concat!(env!("CARGO_MANIFEST_DIR"), "/../../data"), "data").unwrap();
        example().unwrap_or_else(|error| panic!("{page}: {error}"));
    }
}
