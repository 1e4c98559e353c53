//! The snapshots of a repository, as the rechunker asks about them.

use rechunk::source::{ArrayChanges, Changes, History, Since};
use zarr_manifest::{ArrayChange, ArrayDiff, Session};

/// The snapshot of a session, from one node down.
#[derive(Debug)]
pub(crate) struct Snapshots {
    pub(crate) session: Session,
    pub(crate) root: String,
}

impl History for Snapshots {
    fn snapshot(&self) -> String {
        self.session.snapshot_id().to_string()
    }

    fn root(&self) -> &str {
        &self.root
    }

    fn since(&self, snapshot: &str) -> rechunk::Result<Since> {
        let diff = match self.session.repository().diff(snapshot, self.session.snapshot_id()) {
            Ok(diff) => diff,
            Err(zarr_manifest::Error::NotFound(_)) => return Ok(Since::Foreign),
            Err(zarr_manifest::Error::Expired(_)) => return Ok(Since::Unknown),
            Err(error) => return Err(rechunk::Error::Source(Box::new(crate::Error::from(error)))),
        };
        let documents = diff.removed.iter().filter_map(|key| key.rsplit_once('/'));
        let nodes = documents.filter(|(_, name)| ["zarr.json", ".zgroup"].contains(name));
        let removed_groups = nodes.map(|(path, _)| path.to_owned()).collect();
        let changes = |ArrayDiff { path, change, old_shape, shift, regions, .. }| match change {
            ArrayChange::Edited => (path, ArrayChanges::Edited { old_shape, shift, regions }),
            ArrayChange::Removed => (path, ArrayChanges::Removed),
            _ => (path, ArrayChanges::Replaced),
        };
        Ok(Since::Known(Changes { arrays: diff.arrays.into_iter().map(changes).collect(), removed_groups }))
    }
}
