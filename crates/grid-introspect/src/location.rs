//! From what a user types to a store, and a path within it.

use std::fmt;
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use rechunk::source::{OverlapRule, Variables};
use zarr_array::Node;
use zarr_array::store::{self, Sending, Store, StoreError, StoreOptions, join_key};
use zarr_manifest::{MAIN_BRANCH, Repository, Session};
use zarr_meta::limits::MAX_DEPTH;

use crate::icechunk::{self, Access};
use crate::repo::refusal;
use crate::{Error, Place, Result};

/// Where an array or a group is: a path, a `.zip`, or an `s3://`, `gs://`, `az://` or `http(s)://` URL, with
/// the settings of its store and, in a repository, a version.
///
/// To be read, it may also be a netCDF, HDF5 or kerchunk file, a path within one such as `day.nc/t2m`, or a glob of
/// files that are joined into one dataset.
///
/// It is a plain value: nothing is contacted until it is opened.
#[derive(Clone, PartialEq, Eq)]
pub struct Location {
    text: String,
    options: StoreOptions,
    reference: Option<String>,
    pub(crate) choices: Choices,
    makes_icechunk: bool,
}

/// What a [`Location`] says beyond its place, if it is read.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Choices {
    pub(crate) more_files: Vec<String>,
    pub(crate) variables: Variables,
    pub(crate) concat: Option<String>,
    pub(crate) overlap: Option<OverlapRule>,
    pub(crate) allowed_prefixes: Vec<String>,
}

/// A repository that a location is, or lies in.
struct Enclosing {
    root: Arc<dyn Store>,
    /// The way down from its root.
    path: String,
    is_icechunk: bool,
}

impl Location {
    /// A location with no settings, at a repository's `main` branch if it is in one.
    pub fn new(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            options: StoreOptions::default(),
            reference: None,
            choices: Choices::default(),
            makes_icechunk: false,
        }
    }

    /// Sets one storage option, such as `endpoint` or `region`.
    #[must_use]
    pub fn with_option(mut self, key: &str, value: impl Into<String>) -> Self {
        self.options.set(key, value);
        self
    }

    /// Replaces all the storage options.
    #[must_use]
    pub fn with_options(mut self, options: StoreOptions) -> Self {
        self.options = options;
        self
    }

    /// Names a branch, a tag or a snapshot.
    #[must_use]
    pub fn with_ref(mut self, reference: impl Into<String>) -> Self {
        self.reference = Some(reference.into());
        self
    }

    /// As the target of a [`Rechunk`](crate::Rechunk), makes an Icechunk repository here, unless it is in one already.
    #[must_use]
    pub fn with_new_icechunk(mut self) -> Self {
        self.makes_icechunk = true;
        self
    }

    /// The path or URL as it was given. A URL may hold credentials: for messages, use [`Store::describe`].
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// How to send requests that don't depend on each other.
    pub(crate) fn sending(&self) -> Sending {
        if self.text.contains("://") { Sending::AtOnce } else { Sending::InTurn }
    }

    /// The storage options.
    pub fn options(&self) -> &StoreOptions {
        &self.options
    }

    /// The branch, tag or snapshot, if one was named.
    pub fn reference(&self) -> Option<&str> {
        self.reference.as_deref()
    }

    /// Finds the store, and the node's path in it. In a repository, zgrid's or Icechunk's, the store is one
    /// snapshot, read-only.
    ///
    /// # Errors
    /// If the location or an option is not valid, or the ref doesn't exist.
    pub fn resolve(&self) -> Result<Place> {
        self.place(Access::Read)
    }

    /// As [`resolve`](Self::resolve), but in a repository the store is a writable session on the branch.
    ///
    /// # Errors
    /// As `resolve`; if the ref is not a branch; and in an Icechunk repository, which only
    /// [`Rechunk::new`](crate::Rechunk::new) writes to.
    pub fn resolve_writable(&self) -> Result<Place> {
        let place = self.resolve_target()?;
        match icechunk::version_of(&*place.store) {
            Some(version) => Err(not_ours(&*version.home)),
            None => Ok(place),
        }
    }

    /// As [`resolve_writable`](Self::resolve_writable), for a caller that also commits to Icechunk.
    ///
    /// # Errors
    /// As `resolve`, and if the ref is not a branch.
    #[doc(hidden)]
    pub fn resolve_target(&self) -> Result<Place> {
        self.place(if self.makes_icechunk { Access::Create } else { Access::Write })
    }

    /// Refuses a location in an Icechunk repository, for work that needs one of zgrid's.
    ///
    /// # Errors
    /// If it is in one, or as [`resolve`](Self::resolve).
    #[doc(hidden)]
    pub fn check_not_icechunk(&self) -> Result<()> {
        match self.enclosing(&store::open(&self.text, &self.options)?, Sending::InTurn)? {
            Some(found) if found.is_icechunk => Err(not_ours(&*found.root)),
            _ => Ok(()),
        }
    }

    /// Opens the array or the group that is there. Files, and a choice of variables, are shown as a read-only node in
    /// uncompressed chunks.
    ///
    /// # Errors
    /// As [`resolve`](Self::resolve) and [`Node::open`]; and if files can't be read or joined.
    pub fn open(&self) -> Result<Node> {
        Ok(self.open_source()?.into_node()?.0)
    }

    pub(crate) fn open_in_session(&self) -> Result<(Node, Option<Session>)> {
        // A plain node costs no request beyond its own.
        let store = store::open(&self.text, &self.options)?;
        let plain = self.reference.is_none().then(|| Node::open(Arc::clone(&store), ""));
        if let Some(plain) = plain
            .filter(|plain| plain.is_ok() || !matches!(self.enclosing(&store, Sending::InTurn), Ok(Some(_))))
        {
            return Ok((plain?, None));
        }
        let Place { store, path, session } = self.resolve()?;
        Ok((Node::open(store, &path)?, session))
    }

    /// The repository that it is, or lies in, with its path there; `None` in a plain store or in Icechunk.
    ///
    /// # Errors
    /// If the location or an option is not valid, or the store fails.
    pub fn repository(&self) -> Result<Option<(Repository, String)>> {
        let found = self.enclosing(&store::open(&self.text, &self.options)?, Sending::InTurn)?;
        let ours = found.filter(|found| !found.is_icechunk);
        ours.map(|found| Ok((Repository::open(found.root)?, found.path))).transpose()
    }

    fn place(&self, access: Access) -> Result<Place> {
        let store = store::open(&self.text, &self.options)?;
        let name = self.reference().unwrap_or(MAIN_BRANCH);
        let in_icechunk = |root, path: &str, access| {
            let session = icechunk::open(root, access, name, &self.choices.allowed_prefixes, &self.options)?;
            Ok(Place::new(session, path))
        };
        let refuse = |problem: &str| Err(refusal(format!("{} {problem}", store.describe(""))));
        // Most targets are in no repository, so every folder above them has to be asked.
        let sending = if access == Access::Read { Sending::InTurn } else { Sending::of(&*store) };
        match (self.enclosing(&store, sending)?, access) {
            (Some(Enclosing { root, path, is_icechunk: true }), Access::Read) => {
                in_icechunk(root, &path, access)
            }
            (Some(Enclosing { root, path, is_icechunk: true }), _) => {
                // They would be read in place of what is committed.
                if zarr_array::documents::format_at(&*store, "")?.is_some() {
                    return refuse(
                        "is plain Zarr in the folder of an Icechunk repository; move it out of there",
                    );
                }
                in_icechunk(root, &path, Access::Write)
            }
            (Some(_), Access::Create) => {
                refuse("is in one of zgrid's repositories; make Icechunk's outside it")
            }
            (Some(Enclosing { root, path, .. }), Access::Read) => {
                Ok(Place::in_session(Repository::open(root)?.readonly_session(name)?, &path))
            }
            (Some(Enclosing { root, path, .. }), Access::Write) => {
                Ok(Place::in_session(Repository::open(root)?.writable_session(name)?, &path))
            }
            (None, Access::Create) if name == MAIN_BRANCH => in_icechunk(Arc::clone(&store), "", access),
            (None, Access::Create) => {
                refuse("would be a new repository, whose only branch is main; leave the ref out")
            }
            (None, _) if self.reference.is_some() => {
                Err(Error::NotVersioned { place: store.describe(""), reference: name.into() })
            }
            (None, _) => Ok(Place::new(store, "")),
        }
    }

    fn enclosing(&self, store: &Arc<dyn Store>, sending: Sending) -> Result<Option<Enclosing>> {
        let (mut folders, mut urls) = (vec![(Arc::clone(store), String::new())], web_parents(&self.text));
        while let Some((folder, path)) = folders.last().filter(|_| folders.len() <= MAX_DEPTH) {
            let by_url =
                urls.next().and_then(|(url, name)| Some((store::open(&url, &self.options).ok()?, name)));
            let Some((parent, name)) = by_url.or_else(|| folder.parent()) else { break };
            folders.push((parent, join_key(&name, path)));
        }
        let found = sending.map(&folders, |(folder, _)| repository_at(&**folder, sending));
        for ((root, path), found) in folders.iter().zip(found) {
            match found {
                Ok(None) => {}
                Ok(Some(is_icechunk)) => {
                    return Ok(Some(Enclosing { root: Arc::clone(root), path: path.clone(), is_icechunk }));
                }
                // Credentials often reach no higher than the user's own prefix. A repository there would be of no use.
                Err(_) if !path.is_empty() => break,
                // The user named this place, and knows nothing of the key that tells a repository.
                Err(zarr_manifest::Error::Store(cause)) => {
                    let error = StoreError::new(cause.kind(), store.describe(""), cause.message());
                    return Err(zarr_manifest::Error::from(error.with_cause(cause)).into());
                }
                Err(other) => return Err(other.into()),
            }
        }
        Ok(None)
    }
}

/// Whether a repository lies at the root of `store`, and if so whether it is Icechunk's.
fn repository_at(store: &dyn Store, sending: Sending) -> zarr_manifest::Result<Option<bool>> {
    let look = |is_icechunk: bool| {
        let exists = if is_icechunk { icechunk::exists(store, sending)? } else { Repository::exists(store)? };
        Ok(exists.then_some(is_icechunk))
    };
    sending.map([false, true], look).find_map(zarr_manifest::Result::transpose).transpose()
}

fn not_ours(icechunk: &dyn Store) -> Error {
    refusal(format!(
        "{} is an Icechunk repository; copy it into one of zgrid's with `zgrid repo import`, or write to it with \
         `zgrid rechunk`",
        icechunk.describe("")
    ))
}

/// The folders above an HTTP URL on the same server, each with the name that was taken off. A store on a web
/// server knows no parent.
fn web_parents(url: &str) -> impl Iterator<Item = (String, String)> {
    let (place, query) = url.split_at(url.find(['?', '#']).unwrap_or(url.len()));
    let is_web = ["http://", "https://"].iter().any(|scheme| place.starts_with(scheme));
    let first = place.trim_end_matches('/').rsplit_once('/').filter(|_| is_web);
    std::iter::successors(first, |(folder, _)| folder.rsplit_once('/'))
        .take_while(|(folder, _)| folder.contains("://"))
        .map(move |(folder, name)| {
            ([folder, query].concat(), percent_decode_str(name).decode_utf8_lossy().into_owned())
        })
}

impl<T: Into<String>> From<T> for Location {
    fn from(text: T) -> Self {
        Self::new(text)
    }
}

/// Leaves out the parts of a URL that may hold credentials, and the options' values.
impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = self.text.split_once("://").map_or(self.text.clone(), |(scheme, rest)| {
            let rest = rest.split(['?', '#']).next().unwrap_or_default();
            let user = rest.split('/').next().and_then(|authority| authority.rfind('@'));
            format!("{scheme}://{}", &rest[user.map_or(0, |at| at + 1)..])
        });
        f.debug_tuple("Location").field(&text).field(&self.options).field(&self.reference).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::Location;

    #[test]
    fn debug_shows_no_credentials() {
        let location = Location::new("https://me:hunter2@127.0.0.1/a@b.zarr?sig=hunter2");
        let shown = format!("{:?}", location.with_option("token", "hunter2"));
        assert!(shown.contains("https://127.0.0.1/a@b.zarr") && !shown.contains("hunter2"), "{shown}");
    }
}
