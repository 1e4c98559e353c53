//! Following a file's references to other places, as far as the user allows.

use std::collections::BTreeMap;
use std::path::{Component, PathBuf};
use std::sync::{Arc, Mutex};

use percent_encoding::percent_decode_str;
use zarr_array::driver::lock;
use zarr_array::store::{self, Store, StoreError, StoreErrorKind, StoreOptions, StoreResult};

/// The places that references may lead to: kerchunk's, and HDF5's external links. The default allows none.
///
/// A file from a stranger could otherwise copy any file of yours into its target, or send requests with your
/// credentials.
#[derive(Default)]
pub struct References {
    prefixes: Vec<String>,
    options: StoreOptions,
    /// The stores of the prefixes, opened when first needed.
    stores: Mutex<BTreeMap<usize, Arc<dyn Store>>>,
}

impl References {
    /// Allows what lies under these folders or URLs, whose stores are opened with `options`.
    pub fn new(prefixes: impl IntoIterator<Item = impl Into<String>>, options: StoreOptions) -> Self {
        Self { prefixes: prefixes.into_iter().map(Into::into).collect(), options, stores: Mutex::default() }
    }

    /// The store and key of a path, or of a URL as [`store::open`] takes it.
    ///
    /// # Errors
    /// [`StoreErrorKind::Denied`] if it lies under no allowed prefix.
    #[doc(hidden)]
    pub fn follow(&self, location: &str) -> StoreResult<(Arc<dyn Store>, String)> {
        self.reach(location, location.starts_with("http://") || location.starts_with("https://"))
    }

    /// As [`follow`](Self::follow), for a URL in which even a bucket's keys are percent-encoded.
    ///
    /// # Errors
    /// As `follow`.
    #[doc(hidden)]
    pub fn follow_encoded(&self, url: &str) -> StoreResult<(Arc<dyn Store>, String)> {
        self.reach(url, local_path(url).is_none())
    }

    /// A store refuses a key with `..`, so none leads out of its prefix.
    fn reach(&self, location: &str, is_encoded: bool) -> StoreResult<(Arc<dyn Store>, String)> {
        let whole = normalised(location);
        let under = |(number, prefix): (usize, &String)| {
            let rest = whole.strip_prefix(normalised(prefix).trim_end_matches('/'))?.strip_prefix('/')?;
            Some((number, rest))
        };
        let given = self.prefixes.iter().enumerate().filter(|(_, prefix)| !prefix.is_empty());
        let Some((number, rest)) = { given }.find_map(under) else {
            let folder = format!("{}/", whole.rsplit_once('/').map_or(&*whole, |(folder, _)| folder));
            let message = format!(
                "it refers to {location:?}; if you trust that place, allow it with --allow-prefix {folder:?}"
            );
            return Err(StoreError::new(StoreErrorKind::Denied, location, message));
        };
        let mut stores = lock(&self.stores);
        let store = match stores.get(&number) {
            Some(store) => Arc::clone(store),
            None => store::open(&self.prefixes[number], &self.options)?,
        };
        stores.insert(number, Arc::clone(&store));
        let key = if is_encoded { percent_decode_str(rest).decode_utf8_lossy() } else { rest.into() };
        Ok((store, key.into_owned()))
    }
}

/// Leaves out the prefixes, which may hold credentials.
impl std::fmt::Debug for References {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "References({} prefixes)", self.prefixes.len())
    }
}

fn local_path(location: &str) -> Option<PathBuf> {
    match location.split_once("://") {
        None => Some(location.into()),
        Some(("file", path)) => Some(percent_decode_str(path).decode_utf8_lossy().as_ref().into()),
        Some(_) => None,
    }
}

/// One spelling for a place on this machine: absolute, and without `.` or `..`.
fn normalised(location: &str) -> String {
    let Some(path) = local_path(location) else { return location.to_owned() };
    let mut plain = PathBuf::new();
    for component in std::path::absolute(&path).unwrap_or(path).components() {
        match component {
            Component::ParentDir => _ = plain.pop(),
            other => plain.push(other),
        }
    }
    plain.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}
