//! What is wrong with a file, before its place is added.

use zarr_array::store::{StoreError, StoreErrorKind};

#[derive(Debug)]
pub(crate) enum Fault {
    /// The store failed, which says nothing about the file.
    Store(StoreError),
    /// The file's bytes are at fault.
    File(StoreErrorKind, String),
}

pub(crate) type Result<T, E = Fault> = std::result::Result<T, E>;

impl Fault {
    /// The error for a whole file.
    pub(crate) fn in_file(self, place: String) -> StoreError {
        match self {
            Self::Store(error) => error,
            Self::File(kind, message) => StoreError::new(kind, place, message),
        }
    }

    /// The error for one variable of a file.
    pub(crate) fn in_variable(self, place: String, path: &str) -> StoreError {
        let named = |message: &str| format!("variable {path:?}: {message}");
        match self {
            Self::Store(error) => {
                StoreError::new(error.kind(), error.place(), named(error.message())).with_cause(error)
            }
            Self::File(kind, message) => StoreError::new(kind, place, named(&message)),
        }
    }

    /// Whether the rest of the file can still be read.
    pub(crate) fn is_local(&self) -> bool {
        matches!(self, Self::File(kind, _) if *kind != StoreErrorKind::TooLarge)
    }
}

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

impl From<zarr_meta::Error> for Fault {
    fn from(error: zarr_meta::Error) -> Self {
        unsupported!("{error}")
    }
}

impl From<zarr_codecs::Error> for Fault {
    fn from(error: zarr_codecs::Error) -> Self {
        match error {
            zarr_codecs::Error::Limit(message) => too_large!("{message}"),
            zarr_codecs::Error::Invalid(message) | zarr_codecs::Error::Unsupported(message) => {
                unsupported!("{message}")
            }
            other => damaged!("{other}"),
        }
    }
}

impl From<hdf5_reader::error::Error> for Fault {
    fn from(error: hdf5_reader::error::Error) -> Self {
        match error {
            hdf5_reader::error::Error::Io(cause) => {
                cause.downcast::<Self>().unwrap_or_else(|other| damaged!("{other}"))
            }
            other => damaged!("{other}"),
        }
    }
}

// So that it can pass through hdf5-reader, inside an `io::Error`.
impl std::error::Error for Fault {}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Store(error) => error.fmt(f),
            Self::File(_, message) => f.write_str(message),
        }
    }
}

/// The file has `size` bytes, where it should have `needed`.
pub(crate) fn cut_off(size: u64, needed: u64) -> Fault {
    let message = format!(
        "the file ends after {size} bytes, but its header points to byte {needed}, so it was cut off or is \
         damaged; download or copy it again"
    );
    Fault::File(StoreErrorKind::TooShort, message)
}

macro_rules! damaged {
    ($($message:tt)*) => {
        $crate::fault::Fault::File(
            zarr_array::store::StoreErrorKind::Corrupt,
            format!("the file is damaged ({}); download or copy it again", format_args!($($message)*)),
        )
    };
}
macro_rules! unsupported {
    ($($message:tt)*) => {
        $crate::fault::Fault::File(zarr_array::store::StoreErrorKind::Unsupported, format!($($message)*))
    };
}
macro_rules! too_large {
    ($($message:tt)*) => {
        $crate::fault::Fault::File(zarr_array::store::StoreErrorKind::TooLarge, format!($($message)*))
    };
}
pub(crate) use {damaged, too_large, unsupported};
