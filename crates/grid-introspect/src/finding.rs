//! Finding the files that a location names: by a path or a URL, perhaps with a glob, and a path inside them.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use glob::{MatchOptions, Pattern};
use percent_encoding::percent_decode_str;
use rechunk::source::{FilePlace, Glob, format_of};
use zarr_array::store::{
    self, LocalStore, Store, StoreError, StoreErrorKind, StoreOptions, StoreResult, join_key,
};
use zarr_meta::NodeMetadata;
use zarr_meta::limits::MAX_DEPTH;

use crate::Result;

/// Names with these endings are looked for as files before they are as Zarr, which saves requests and changes no
/// outcome.
const USUAL_ENDINGS: [&str; 8] = [".nc", ".nc4", ".cdf", ".h5", ".hdf5", ".he5", ".hdf", ".json"];
/// The most groups and variables in a path that goes on inside a file of another name.
const MAX_INSIDE: usize = 8;

/// Some files, and the path inside each.
pub(crate) struct Found {
    pub(crate) files: Vec<FilePlace>,
    pub(crate) inside: String,
    pub(crate) globs: Vec<Arc<dyn Glob>>,
}

/// A glob, and the files that it matched.
struct Matched {
    store: Arc<dyn Store>,
    text: String,
    /// How many of its names lead to the store.
    first: usize,
    /// How many lead to a file.
    depth: usize,
    /// Sorted.
    keys: Vec<String>,
}

impl Glob for Matched {
    fn newcomer(&self) -> StoreResult<Option<String>> {
        let mut matches = Vec::new();
        expand(&*self.store, &Parts::of(&self.text), ("", self.first), &mut matches)?;
        // A wide glob also matches what the job itself writes, and its log.
        let is_data = |key: &str| {
            let is_alike = |known: &String| Path::new(known).extension() == Path::new(key).extension();
            !NodeMetadata::DOCUMENTS.contains(&key.rsplit('/').next().unwrap_or(key))
                && (is_named_as_data(key) || self.keys.first().is_some_and(is_alike))
        };
        let is_new = |(key, depth): &(String, usize)| {
            *depth == self.depth && self.keys.binary_search(key).is_err() && is_data(key)
        };
        Ok(matches.into_iter().find(is_new).map(|(key, _)| self.store.describe(&key)))
    }
}

/// Leaves out the text, which may hold credentials.
impl fmt::Debug for Matched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Matched").field("store", &self.store).finish_non_exhaustive()
    }
}

/// Opens each folder once, however many files lie in it.
pub(crate) struct Finder<'a> {
    options: &'a StoreOptions,
    stores: HashMap<String, Arc<dyn Store>>,
}

/// A location as a root and the names below it.
struct Parts<'a> {
    /// `/`, nothing for a relative path, or a URL up to its path.
    root: &'a str,
    names: Vec<&'a str>,
    /// Of a web URL.
    query: &'a str,
    is_web: bool,
}

impl<'a> Parts<'a> {
    fn of(text: &'a str) -> Self {
        let scheme = text.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
        let is_web = matches!(scheme.as_deref(), Some("http" | "https"));
        let (place, query) = text.split_at(text.find(['?', '#']).filter(|_| is_web).unwrap_or(text.len()));
        let start = scheme.map_or(0, |scheme| scheme.len() + 3);
        let root_len = match place[start..].find(std::path::is_separator) {
            Some(slash) if start > 0 || slash == 0 => start + slash + 1,
            None if start > 0 => place.len(),
            _ => 0,
        };
        let names =
            place[root_len..].split(std::path::is_separator).filter(|name| !name.is_empty()).collect();
        Self { root: &place[..root_len], names, query, is_web }
    }

    fn is_url(&self) -> bool {
        self.root.contains("://")
    }

    /// The location of the first `count` names; empty for the working folder.
    fn folder(&self, count: usize) -> String {
        [self.root, &self.names[..count].join("/"), self.query].concat()
    }

    /// Some of the names, as a key.
    fn key(&self, range: std::ops::Range<usize>) -> String {
        let key = self.names[range].join("/");
        let is_encoded = self.is_web || self.root.starts_with("file:");
        if is_encoded { percent_decode_str(&key).decode_utf8_lossy().into_owned() } else { key }
    }

    /// A name as a glob, if it is one. A web server can't be listed, and a URL's `?` is no wildcard.
    fn pattern(&self, name: &str) -> Option<Pattern> {
        let wildcards: &[char] = if self.is_url() { &['*', '['] } else { &['*', '[', '?'] };
        let name = Some(name).filter(|name| !self.is_web && name.contains(wildcards))?;
        Pattern::new(&if self.is_url() { name.replace('?', "[?]") } else { name.to_owned() }).ok()
    }
}

impl<'a> Finder<'a> {
    pub(crate) fn new(options: &'a StoreOptions) -> Self {
        Self { options, stores: HashMap::new() }
    }

    fn store(&mut self, folder: String) -> Result<Arc<dyn Store>> {
        if let Some(store) = self.stores.get(&folder) {
            return Ok(Arc::clone(store));
        }
        // Reached from below, the working folder puts no `./` before the names in messages.
        let store = match LocalStore::new("_").parent().filter(|_| folder.is_empty()) {
            Some((working_folder, _)) => working_folder,
            None => store::open(&folder, self.options)?,
        };
        Ok(Arc::clone(self.stores.entry(folder).or_insert(store)))
    }

    /// The store and key that the first `count` names would have as a file. A bucket is opened at its root, so that
    /// all its files share their connections.
    fn place(&mut self, parts: &Parts<'_>, count: usize) -> Result<FilePlace> {
        let is_bucket = parts.is_url() && !parts.is_web && !parts.root.starts_with("file:");
        let is_in_archive = parts.names[..count].iter().any(|name| is_archive(name));
        let folders = if is_bucket && !is_in_archive { 0 } else { count - 1 };
        Ok((self.store(parts.folder(folders))?, parts.key(folders..count)))
    }

    /// The file of a usual name that a location is or leads into.
    pub(crate) fn by_name(&mut self, text: &str) -> Option<Found> {
        let parts = Parts::of(text);
        let count = parts.names.iter().position(|name| has_usual_ending(name))? + 1;
        // A web server may answer for a folder too, with a page.
        self.file(&parts, count, parts.is_web)
    }

    /// The file of any name that a location is or leads into.
    pub(crate) fn by_looking(&mut self, text: &str) -> Option<Found> {
        let parts = Parts::of(text);
        let is_named_so = |count: usize| has_usual_ending(parts.names[count - 1]);
        let counts = (1..=parts.names.len()).rev().take(MAX_INSIDE + 1);
        { counts }.find_map(|count| self.file(&parts, count, parts.is_web && !is_named_so(count)))
    }

    /// The format of the file that a location is itself. A server is asked only if that is likely, or `is_suspect`.
    pub(crate) fn format_at(&mut self, text: &str, is_suspect: bool) -> Option<(String, &'static str)> {
        let parts = Parts::of(text);
        let is_likely = has_usual_ending(parts.names.last()?);
        if parts.is_url() && !is_likely && !is_suspect {
            return None;
        }
        let found = match self.file(&parts, parts.names.len(), false) {
            Some(found) => found,
            None if is_likely => self.by_glob(text).ok()??,
            None => return None,
        };
        let (store, key) = found.files.into_iter().next()?;
        // A failed download is still no target. In a bucket, an object of another name may only mark a folder.
        let fallback = (is_likely || (is_suspect && !parts.is_url())).then_some("plain");
        Some((store.describe(&key), format_of(store, &key).ok()?.or(fallback)?))
    }

    /// The place of a location that is a glob with the ending of a file of arrays.
    pub(crate) fn glob_of_files(&mut self, text: &str) -> Option<String> {
        let parts = Parts::of(text);
        let is_wild = |name: &&str| name.contains(['*', '?']) && parts.pattern(name).is_some();
        let first = parts.names.iter().position(is_wild).filter(|_| has_usual_ending(text))?;
        Some(self.store(parts.folder(first)).ok()?.describe(&parts.key(first..parts.names.len())))
    }

    /// What the user may have meant by a location at which nothing was found.
    pub(crate) fn hint(&self, text: &str) -> Option<String> {
        if let Some(flaw) = flaw_of_glob(&Parts::of(text)) {
            return Some(flaw.to_owned());
        }
        let store = store::open(text, self.options).ok()?;
        let objects = store.list_dir("").ok()?.objects;
        let (_, ending) = objects.iter().find(|name| is_named_as_data(name))?.rsplit_once('.')?;
        Some(format!("to join the files in this folder, write '{}'", store.describe(&format!("*.{ending}"))))
    }

    /// A failure counts as no file: the location is then opened as Zarr, which meets it again and tells it.
    fn file(&mut self, parts: &Parts<'_>, count: usize, needs_signature: bool) -> Option<Found> {
        let name = parts.names[count - 1];
        if NodeMetadata::DOCUMENTS.contains(&name) || is_archive(name) {
            return None;
        }
        let (store, key) = self.place(parts, count).ok()?;
        store.stat(&key).ok()??;
        // Many servers answer any path with JSON, so that is taken only under such a name.
        if needs_signature && format_of(Arc::clone(&store), &key).ok()?? == "JSON" && !name.ends_with(".json")
        {
            return None;
        }
        Some(Found {
            files: vec![(store, key)],
            inside: parts.key(count..parts.names.len()),
            globs: Vec::new(),
        })
    }

    /// The files that a glob matches, by name; `None` if the location is no glob.
    pub(crate) fn by_glob(&mut self, text: &str) -> Result<Option<Found>> {
        let parts = Parts::of(text);
        let Some(first) = parts.names.iter().position(|name| parts.pattern(name).is_some()) else {
            return Ok(None);
        };
        let store = self.store(parts.folder(first))?;
        let mut matches = Vec::new();
        expand(&*store, &parts, ("", first), &mut matches)?;
        // A file that ends the glob early is meant only if no file matches all of it.
        let Some(depth) = matches.iter().map(|(_, depth)| *depth).max() else {
            let cure = flaw_of_glob(&parts).unwrap_or("check it, and note that Zarr stores can't be joined");
            let message = format!("no file matches this glob; {cure}");
            let place = store.describe(&parts.key(first..parts.names.len()));
            return Err(StoreError::new(StoreErrorKind::Invalid, place, message).into());
        };
        let mut keys: Vec<_> =
            matches.into_iter().filter(|found| found.1 == depth).map(|found| found.0).collect();
        keys.sort();
        keys.dedup();
        let files = keys.iter().map(|key| (Arc::clone(&store), key.clone())).collect();
        let glob: Arc<dyn Glob> = Arc::new(Matched { store, text: text.to_owned(), first, depth, keys });
        Ok(Some(Found { files, inside: parts.key(depth..parts.names.len()), globs: vec![glob] }))
    }

    /// One of several sources, which must be a file or a glob of files.
    pub(crate) fn listed(&mut self, text: &str) -> Result<Found> {
        let parts = Parts::of(text);
        let is_plain = parts.names.last().is_some_and(|name| has_usual_ending(name));
        // It is looked for when it is opened, side by side with the others.
        if is_plain && parts.is_url() && !parts.names.iter().any(|name| parts.pattern(name).is_some()) {
            return Ok(Found {
                files: vec![self.place(&parts, parts.names.len())?],
                inside: String::new(),
                globs: Vec::new(),
            });
        }
        if let Some(found) = self.by_looking(text) {
            return Ok(found);
        }
        if let Some(found) = self.by_glob(text)? {
            return Ok(found);
        }
        let store = store::open(text, self.options)?;
        let message = match store.list_dir("") {
            Ok(listing) if listing != Default::default() => {
                "this is a folder or a Zarr store, and several sources must all be files; name one store, or only files"
            }
            _ => flaw_of_glob(&parts).unwrap_or("there is no such file; restore it, or check the path"),
        };
        Err(StoreError::new(StoreErrorKind::Invalid, store.describe(""), message).into())
    }
}

fn has_usual_ending(name: &str) -> bool {
    USUAL_ENDINGS.iter().any(|ending| name.to_ascii_lowercase().ends_with(ending))
}

/// JSON has too many other uses to tell by its name.
fn is_named_as_data(name: &str) -> bool {
    has_usual_ending(name) && !name.to_ascii_lowercase().ends_with(".json")
}

/// What is wrong with a location that was meant as a glob, and the cure.
fn flaw_of_glob(parts: &Parts<'_>) -> Option<&'static str> {
    parts.names.iter().find_map(|&name| {
        if parts.is_web {
            name.contains('*')
                .then_some("a web server can't be listed for a glob, so name its files one by one")
        } else if name.contains("**") && name != "**" {
            Some("in a glob ** must stand alone between slashes, as in 'data/**/*.nc'")
        } else if name.contains('{') && name.contains('}') {
            Some("a glob has no {a,b}, so write [ab], or leave out the quotes for the shell to expand it")
        } else if name.contains('[') && Pattern::new(name).is_err() {
            Some("in a glob [ needs its ], as in [0-9]")
        } else {
            None
        }
    })
}

/// A link to nothing is listed as a file, though it may stand for a folder on a disk that isn't mounted.
fn check_not_dangling(store: &dyn Store, folder: &str, name: &String) -> StoreResult<()> {
    let key = join_key(folder, name);
    // A file that has just been removed is not listed again.
    if matches!(store.stat(&key), Ok(Some(_))) || !store.list_dir(folder)?.objects.contains(name) {
        return Ok(());
    }
    let message = "the glob leads through this link, whose target is missing or can't be reached; mount or restore \
                   that, or remove the link";
    Err(StoreError::new(StoreErrorKind::Invalid, store.describe(&key), message))
}

fn is_archive(name: &str) -> bool {
    name.to_ascii_lowercase().ends_with(".zip")
}

/// Adds the files below `folder` that match the names from `nth` on, each with the count of names that it took.
fn expand(
    store: &dyn Store,
    parts: &Parts<'_>,
    (folder, nth): (&str, usize),
    out: &mut Vec<(String, usize)>,
) -> StoreResult<()> {
    let Some(&name) = parts.names.get(nth).filter(|_| folder.matches('/').count() < MAX_DEPTH) else {
        return Ok(());
    };
    let listing = store.list_dir(folder)?;
    // A name that exists wins over a glob.
    let exists = listing.objects.iter().chain(&listing.folders).any(|found| found == name);
    let pattern = parts.pattern(name).filter(|_| !exists);
    // As in a shell, hidden files match no wildcard.
    let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
    let is_match =
        |found: &&String| pattern.as_ref().map_or(*found == name, |glob| glob.matches_with(found, options));
    let is_any_depth = name == "**";
    if (is_any_depth || nth + 1 < parts.names.len()) && store.profile().requests == 0 {
        listing
            .objects
            .iter()
            .filter(is_match)
            .try_for_each(|file| check_not_dangling(store, folder, file))?;
    }
    if is_any_depth && nth + 1 < parts.names.len() {
        expand(store, parts, (folder, nth + 1), out)?;
    } else if !parts.names[nth + 1..].iter().any(|later| parts.pattern(later).is_some()) {
        out.extend(listing.objects.iter().filter(is_match).map(|file| (join_key(folder, file), nth + 1)));
    }
    for below in listing.folders.iter().filter(is_match) {
        expand(store, parts, (&join_key(folder, below), if is_any_depth { nth } else { nth + 1 }), out)?;
    }
    Ok(())
}
