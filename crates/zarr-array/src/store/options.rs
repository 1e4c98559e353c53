//! Settings for the stores that [`open`](super::open) builds.

use std::collections::BTreeMap;
use std::fmt;

/// Settings as text, such as `endpoint` or `access_key_id`.
///
/// One set may serve several locations: each store takes the keys that it knows, and a key that no kind of
/// store knows is refused. `Debug` shows the keys and never the values.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct StoreOptions {
    values: BTreeMap<String, String>,
}

impl StoreOptions {
    /// No settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets one option. Keys ignore case, and `-` stands for `_`.
    pub fn set(&mut self, key: impl AsRef<str>, value: impl Into<String>) -> &mut Self {
        self.values.insert(key.as_ref().trim().to_ascii_lowercase().replace('-', "_"), value.into());
        self
    }

    /// Every key and value, credentials included.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }
}

impl<K: AsRef<str>, V: Into<String>> FromIterator<(K, V)> for StoreOptions {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut options = Self::new();
        for (key, value) in pairs {
            options.set(key, value);
        }
        options
    }
}

impl fmt::Debug for StoreOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StoreOptions").field(&self.values.keys()).finish()
    }
}
