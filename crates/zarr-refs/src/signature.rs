//! Telling a file's format from its first bytes.

use std::sync::Arc;

use hdf5_reader::superblock::HDF5_MAGIC;
use zarr_array::store::{Store, StoreResult};

use crate::fault::{Fault, Result, unsupported};
use crate::object::Object;
use crate::reader::Reader;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    NetCdf3,
    Hdf5,
    Kerchunk,
}

/// The name of a file's format, if it is one that this crate reads.
///
/// # Errors
/// If there is no such file, or the store fails.
pub fn format_of(store: Arc<dyn Store>, key: &str) -> StoreResult<Option<&'static str>> {
    let object = Object::new(store, key);
    match Reader::new(&object, object.pages()).and_then(|reader| recognise(&reader)) {
        Ok(Format::NetCdf3) => Ok(Some("netCDF")),
        Ok(Format::Hdf5) => Ok(Some("netCDF or HDF5")),
        Ok(Format::Kerchunk) => Ok(Some("JSON")),
        Err(Fault::File(..)) => Ok(None),
        Err(Fault::Store(error)) => Err(error),
    }
}

pub(crate) fn recognise(reader: &Reader<'_>) -> Result<Format> {
    let head = reader.at_most(0, 512)?;
    if let [b'C', b'D', b'F', 1 | 2 | 5, ..] = *head {
        return Ok(Format::NetCdf3);
    }
    // HDF5's signature follows a user block of 512 bytes, or 1024, and so on, which may hold anything.
    let starts = || std::iter::successors(Some(0u64), |start| start.checked_mul(2).map(|next| next.max(512)));
    let has_signature_below = |limit: u64| -> Result<bool> {
        for start in starts().take_while(|&start| start < limit.min(reader.size())) {
            if *reader.at_most(start, 8)? == HDF5_MAGIC {
                return Ok(true);
            }
        }
        Ok(false)
    };
    let text = without_bom(&head).trim_ascii_start();
    let is_json = text.starts_with(b"{");
    // Each look further into a large JSON file would cost a request.
    if has_signature_below(if is_json { 32 << 10 } else { u64::MAX })? {
        return Ok(Format::Hdf5);
    }
    if is_json {
        return Ok(Format::Kerchunk);
    }
    let what = match *head {
        [] => "it is empty, so its download or its writer failed; fetch or write it again",
        [0x1f, 0x8b, ..] | [b'B', b'Z', b'h', ..] | [0xfd, b'7', b'z', ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] => {
            "it is compressed as a whole; unpack it first"
        }
        [b'P', b'K', 3, 4, ..] => "it is a zip archive; unpack it first",
        [0x0e, 0x03, 0x13, 0x01, ..] => "it is HDF4; convert it with h4toh5",
        [b'G', b'R', b'I', b'B', ..] => "it is GRIB; convert it, as with `cdo -f nc4 copy`",
        _ if text.starts_with(b"version https://git-lfs") => "it is a Git LFS pointer; run `git lfs pull`",
        _ if text.starts_with(b"<") => {
            "it is an HTML or XML page, such as a server sends for an error or a login; download it again"
        }
        _ => "it has the signature of none; check the path, or download it again",
    };
    Err(unsupported!("not a netCDF, HDF5 or kerchunk file: {what}"))
}

pub(crate) fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}
