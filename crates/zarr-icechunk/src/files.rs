//! Reading the files in which Icechunk keeps its metadata.

use std::fmt::Display;
use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};

use icechunk_format::IcechunkResult;
use icechunk_format::format_constants::{
    CompressionAlgorithmBin, ICECHUNK_FILE_HEADER_LEN, SpecVersionBin, parse_file_header,
};
use zarr_array::store::{Store, StoreError, StoreErrorKind, StoreExt, StoreResult};

/// FlatBuffers can't be larger.
pub(crate) const MAX_FILE_BYTES: u64 = 1 << 31;

pub(crate) fn damaged(store: &dyn Store, key: &str, problem: impl Display) -> StoreError {
    let message = format!("can't be read as Icechunk: {problem}; check that Icechunk itself can read it");
    StoreError::new(StoreErrorKind::Corrupt, store.describe(key), message)
}

/// Asks the library about the file at `key`. It trusts the indices inside one, so its panics count as damage too.
pub(crate) fn ask<T>(
    store: &dyn Store,
    key: &str,
    question: impl FnOnce() -> IcechunkResult<T>,
) -> StoreResult<T> {
    match catch_unwind(AssertUnwindSafe(question)) {
        Ok(answer) => answer.map_err(|error| damaged(store, key, error.kind)),
        Err(_) => Err(damaged(store, key, "it is malformed")),
    }
}

/// Parses a snapshot, a manifest or the file `repo`; `None` if there is no such file.
pub(crate) fn read<T>(
    store: &dyn Store,
    key: &str,
    parse: impl FnOnce(SpecVersionBin, Vec<u8>) -> IcechunkResult<T>,
) -> StoreResult<Option<T>> {
    let Some(stored) = store.get(key, MAX_FILE_BYTES)? else { return Ok(None) };
    let header = ask(store, key, || parse_file_header(&stored))?;
    let (mut body, mut bytes) = (&stored[ICECHUNK_FILE_HEADER_LEN..], Vec::new());
    let unpacked = match header.compression {
        CompressionAlgorithmBin::None => body.read_to_end(&mut bytes),
        CompressionAlgorithmBin::Zstd => {
            zstd::Decoder::new(body).and_then(|decoder| decoder.take(MAX_FILE_BYTES).read_to_end(&mut bytes))
        }
    };
    unpacked.map_err(|error| damaged(store, key, error))?;
    bytes.shrink_to_fit();
    ask(store, key, || parse(header.spec_version, bytes)).map(Some)
}
