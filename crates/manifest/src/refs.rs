//! Branches and tags.

use std::collections::BTreeMap;

use crate::error::invalid;
use crate::log::{Head, Ref, RefKind};
use crate::{Error, MAIN_BRANCH, Repository, Result, SnapshotId, Version};

const MAX_NAME_BYTES: usize = 255;

impl RefKind {
    fn noun(self) -> &'static str {
        if self == Self::Branch { "branch" } else { "tag" }
    }
}

impl Head {
    pub(crate) fn lookup(&self, kind: RefKind, name: &str) -> Result<SnapshotId> {
        match self.refs.get(name) {
            Some(found) if found.kind == kind => Ok(found.snapshot),
            Some(other) => Err(Error::NotFound(format!(
                "{name:?} is a {}, and a {} is needed here",
                other.kind.noun(),
                kind.noun()
            ))),
            None => Err(self.unknown(kind.noun(), name)),
        }
    }

    pub(crate) fn unknown(&self, what: &str, name: &str) -> Error {
        let hint = match zarr_meta::text::closest(name, self.refs.keys().map(String::as_str)) {
            Some(close) => format!("did you mean {close:?}?"),
            None => "`zgrid repo branch` and `zgrid repo tag` list the names".to_owned(),
        };
        Error::NotFound(format!("there is no {what} {name:?}; {hint}"))
    }

    /// Checks that a branch is where a writer left it.
    pub(crate) fn expect(&self, branch: &str, expected: SnapshotId) -> Result<()> {
        match self.lookup(RefKind::Branch, branch)? {
            found if found == expected => Ok(()),
            found => Err(Error::BranchMoved { branch: branch.to_owned(), expected, found }),
        }
    }
}

impl Repository {
    /// The snapshot that a version names now.
    ///
    /// # Errors
    /// [`Error::NotFound`] if there is none.
    pub fn resolve(&self, version: impl Into<Version>) -> Result<SnapshotId> {
        Ok(self.snapshot(&*self.log.head()?, &version.into())?.id)
    }

    /// Every branch, with its snapshot.
    ///
    /// # Errors
    /// If the store fails.
    pub fn branches(&self) -> Result<BTreeMap<String, SnapshotId>> {
        self.refs(RefKind::Branch)
    }

    /// Every tag, with its snapshot.
    ///
    /// # Errors
    /// If the store fails.
    pub fn tags(&self) -> Result<BTreeMap<String, SnapshotId>> {
        self.refs(RefKind::Tag)
    }

    /// Where a branch is.
    ///
    /// # Errors
    /// [`Error::NotFound`] if there is no such branch.
    pub fn lookup_branch(&self, name: &str) -> Result<SnapshotId> {
        self.log.head()?.lookup(RefKind::Branch, name)
    }

    /// What a tag points at.
    ///
    /// # Errors
    /// [`Error::NotFound`] if there is no such tag.
    pub fn lookup_tag(&self, name: &str) -> Result<SnapshotId> {
        self.log.head()?.lookup(RefKind::Tag, name)
    }

    /// Starts a branch at a snapshot, and returns that.
    ///
    /// # Errors
    /// If a branch or a tag has the name, or the snapshot is unknown or has expired.
    pub fn create_branch(&self, name: &str, at: impl Into<Version>) -> Result<SnapshotId> {
        self.create_ref(RefKind::Branch, name, &at.into())
    }

    /// Names a snapshot, and returns it. It won't expire while the tag is there.
    ///
    /// # Errors
    /// As [`create_branch`](Self::create_branch).
    pub fn create_tag(&self, name: &str, at: impl Into<Version>) -> Result<SnapshotId> {
        self.create_ref(RefKind::Tag, name, &at.into())
    }

    /// Points a branch at another snapshot, and returns that. With `from`, only if it is still there.
    ///
    /// # Errors
    /// If there is no such branch or it is not at `from`, or the snapshot is unknown or has expired.
    pub fn reset_branch(
        &self,
        name: &str,
        to: impl Into<Version>,
        from: Option<SnapshotId>,
    ) -> Result<SnapshotId> {
        self.point(RefKind::Branch, name, &to.into(), |head| match from {
            Some(from) => head.expect(name, from),
            None => head.lookup(RefKind::Branch, name).map(drop),
        })
    }

    /// Deletes a branch. Collection may then remove what only it led to.
    ///
    /// # Errors
    /// If there is no such branch, or it is `main`.
    pub fn delete_branch(&self, name: &str) -> Result<()> {
        if name == MAIN_BRANCH {
            return Err(invalid!("the branch {name:?} can't be deleted; reset it to another snapshot"));
        }
        self.delete_ref(RefKind::Branch, name)
    }

    /// Deletes a tag.
    ///
    /// # Errors
    /// If there is no such tag.
    pub fn delete_tag(&self, name: &str) -> Result<()> {
        self.delete_ref(RefKind::Tag, name)
    }

    fn refs(&self, kind: RefKind) -> Result<BTreeMap<String, SnapshotId>> {
        let head = self.log.head()?;
        let of_kind = head.refs.iter().filter(|(_, target)| target.kind == kind);
        Ok(of_kind.map(|(name, target)| (name.clone(), target.snapshot)).collect())
    }

    fn create_ref(&self, kind: RefKind, name: &str, at: &Version) -> Result<SnapshotId> {
        let problem = match name {
            _ if name.trim().is_empty() => Some("is blank"),
            _ if name.len() > MAX_NAME_BYTES => Some("is longer than 255 bytes"),
            _ if name.contains(char::is_control) => Some("holds a control character"),
            _ if name.parse::<SnapshotId>().is_ok() => Some("reads as a snapshot id"),
            _ => None,
        };
        if let Some(problem) = problem {
            return Err(invalid!("the {} name {name:?} {problem}; choose another", kind.noun()));
        }
        self.point(kind, name, at, |head| match head.refs.get(name) {
            Some(taken) => Err(Error::AlreadyExists(format!(
                "there is a {} {name:?} already; delete it, or choose another name",
                taken.kind.noun()
            ))),
            None => Ok(()),
        })
    }

    fn point(
        &self,
        kind: RefKind,
        name: &str,
        at: &Version,
        allowed: impl Fn(&Head) -> Result<()>,
    ) -> Result<SnapshotId> {
        // The walk may be long, and its answer holds for as long as the horizon does.
        let mut protected = None;
        let head = self.log.append(|head| {
            allowed(head)?;
            let snapshot = self.readable(head, at)?.id;
            let question = Some((snapshot, head.entry.horizon));
            if protected != question && !self.is_protected(head, snapshot)? {
                return Err(Error::Expired(format!(
                    "no branch or tag leads to snapshot {snapshot}, and a collection has passed it; \
                     use another"
                )));
            }
            protected = question;
            head.set_ref(name, Some(Ref { kind, snapshot }));
            Ok(())
        })?;
        head.lookup(kind, name)
    }

    fn delete_ref(&self, kind: RefKind, name: &str) -> Result<()> {
        self.log.append(|head| head.lookup(kind, name).map(|_| head.set_ref(name, None))).map(drop)
    }
}
