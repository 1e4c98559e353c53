//! The records and blocks of a repository, behind their checksums.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| zarr_manifest::fuzz_parsers(bytes));
