//! From a location, as users write it, to a store.

use std::sync::Arc;

use super::{LocalStore, Store, StoreError, StoreErrorKind, StoreOptions, StoreResult};

/// The store at a path or a `file://` URL.
///
/// # Errors
/// [`StoreErrorKind::Invalid`] if the location is not valid.
pub fn open(location: &str, _options: &StoreOptions) -> StoreResult<Arc<dyn Store>> {
    let invalid = |message| Err(StoreError::new(StoreErrorKind::Invalid, location, message));
    match location.split_once("://") {
        None if location.is_empty() => invalid("the location is empty; give a path or a URL"),
        None => Ok(Arc::new(LocalStore::new(location))),
        Some(("file", path)) => {
            Ok(Arc::new(LocalStore::new(&*percent_encoding::percent_decode_str(path).decode_utf8_lossy())))
        }
        Some(_) => invalid("this kind of URL is not supported; give a path"),
    }
}
