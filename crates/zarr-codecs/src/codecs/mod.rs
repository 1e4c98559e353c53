//! The built-in codecs. `registry` has the table of their names.

pub(crate) mod blosc;
pub(crate) mod bytes;
#[cfg(feature = "bz2")]
pub(crate) mod bz2;
pub(crate) mod checksum;
pub(crate) mod deflate;
pub(crate) mod filters;
pub(crate) mod lz4;
#[cfg(feature = "lzma")]
pub(crate) mod lzma;
mod matching;
pub(crate) mod pcodec;
pub(crate) mod vlen;
pub(crate) mod zfp;
pub(crate) mod zstd;
