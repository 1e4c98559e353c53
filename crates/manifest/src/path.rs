//! Paths of nodes. Inside the crate a path has no outer slash, and the root is `""`.

use std::collections::BTreeMap;

/// The text that every key under `path` starts with.
pub(crate) fn stem(path: &str) -> String {
    if path.is_empty() { String::new() } else { format!("{path}/") }
}

/// A key's folder and its name.
pub(crate) fn split(key: &str) -> (&str, &str) {
    key.rsplit_once('/').unwrap_or(("", key))
}

/// The path itself and each one above it, the root last.
pub(crate) fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| (!path.is_empty()).then(|| split(path).0))
}

/// What follows `path` in `key`, if the key is at or under it.
pub(crate) fn relative<'a>(key: &'a str, path: &str) -> Option<&'a str> {
    let rest = key.strip_prefix(path)?;
    if path.is_empty() || rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}

/// The entries strictly under `path`, and one at `""` if that is the root.
pub(crate) fn under<'a, T>(
    map: &'a BTreeMap<String, T>,
    path: &str,
) -> impl Iterator<Item = (&'a String, &'a T)> + use<'a, T> {
    let stem = stem(path);
    map.range(stem.clone()..).take_while(move |(key, _)| key.starts_with(&stem))
}

/// The entries at or under `path`.
pub(crate) fn within<'a, T>(
    map: &'a BTreeMap<String, T>,
    path: &str,
) -> impl Iterator<Item = (&'a String, &'a T)> + use<'a, T> {
    map.get_key_value(path).filter(|_| !path.is_empty()).into_iter().chain(under(map, path))
}

/// The same on every system, so that what one can write, all can read.
pub(crate) fn is_key(key: &str) -> bool {
    !key.contains('\0') && !key.split('/').any(|name| matches!(name, "" | "." | ".."))
}
