//! What can go wrong with a codec.

/// A codec that can't be used, or bytes that it can't take. Callers add the array and the chunk's key.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A configuration that breaks the specification, or arguments that contradict it.
    #[error("{0}")]
    Invalid(String),
    /// A codec that is unknown, or left out of this build.
    #[error("{0}")]
    Unsupported(String),
    /// Stored bytes that are damaged, or were written with other metadata.
    #[error("{0}")]
    Corrupt(String),
    /// Stored bytes that disagree with their checksum.
    #[error("its {codec} checksum is {stored:#010x}, but the data gives {computed:#010x}; it is damaged")]
    #[non_exhaustive]
    Checksum {
        /// The kind of checksum.
        codec: &'static str,
        /// What was stored.
        stored: u32,
        /// What the data gives now.
        computed: u32,
    },
    /// More than a codec can hold, than the [limit](crate::Context::set_limit), or than can be allocated.
    #[error("{0}")]
    Limit(String),
}

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl From<zarr_meta::Error> for Error {
    fn from(error: zarr_meta::Error) -> Self {
        match error {
            zarr_meta::Error::Unsupported(message) => Self::Unsupported(message),
            zarr_meta::Error::Limit(message) => Self::Limit(message),
            other => Self::Invalid(other.to_string()),
        }
    }
}

macro_rules! invalid {
    ($($message:tt)*) => { $crate::Error::Invalid(format!($($message)*)) };
}
macro_rules! unsupported {
    ($($message:tt)*) => { $crate::Error::Unsupported(format!($($message)*)) };
}
macro_rules! corrupt {
    ($($message:tt)*) => { $crate::Error::Corrupt(format!($($message)*)) };
}
macro_rules! limit {
    ($($message:tt)*) => { $crate::Error::Limit(format!($($message)*)) };
}
pub(crate) use {corrupt, invalid, limit, unsupported};

pub(crate) fn left_out(name: &str, feature: &str) -> Error {
    unsupported!(
        "the codec {name:?} is not in this build; turn on the cargo feature `{feature}` or `all-codecs`"
    )
}

pub(crate) fn check_input_len(codec: &str, len: u64, most: u64) -> Result<()> {
    match len <= most {
        true => Ok(()),
        false => Err(limit!(
            "a chunk takes {len} bytes, but {codec} holds at most {most}; use smaller chunks, or zstd"
        )),
    }
}

/// `found` is `None` for a length that is only known to be greater.
pub(crate) fn check_len(found: Option<u64>, expected: u64) -> Result<()> {
    if found == Some(expected) {
        return Ok(());
    }
    let found = found.map_or(format!("over {expected}"), |found| found.to_string());
    Err(corrupt!(
        "it gives {found} bytes where {expected} are expected; it is damaged, or the array's metadata was changed"
    ))
}

pub(crate) fn whole_elements(len: u64, size: usize) -> Result<()> {
    match len.is_multiple_of(size as u64) {
        true => Ok(()),
        false => Err(invalid!("a codec takes elements of {size} bytes, which don't divide a chunk of {len}")),
    }
}
