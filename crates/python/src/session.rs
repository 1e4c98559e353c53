//! Sessions: changes, moves, commits and forks.

use grid_introspect::repo::{self, CommitOptions, Roll};
use grid_introspect::{ChunkCoord, Group};
use pyo3::prelude::*;

use crate::convert;
use crate::error::{Failure, Result};
use crate::repository::Repository;
use crate::store::Store;
use crate::wait::{self, Effect};

type Inner = repo::Session;

#[pyclass(frozen, module = "zgrid._native")]
pub(crate) struct Session(pub(crate) Inner);

impl Session {
    fn run<T: Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&Inner) -> repo::Result<T> + Send + 'static,
    ) -> Result<T> {
        let session = self.0.clone();
        wait::run(py, Effect::Writes, move || work(&session))
    }
}

#[pymethods]
impl Session {
    fn store(&self) -> Store {
        Store(self.0.store())
    }

    fn repository(&self) -> Repository {
        Repository(self.0.repository().clone())
    }

    fn branch(&self) -> Option<&str> {
        self.0.branch()
    }

    fn is_read_only(&self) -> bool {
        self.0.is_read_only()
    }

    fn snapshot_id(&self, py: Python<'_>) -> String {
        py.detach(|| self.0.snapshot_id().to_string())
    }

    fn has_uncommitted_changes(&self, py: Python<'_>) -> bool {
        py.detach(|| self.0.has_uncommitted_changes())
    }

    fn discard_changes(&self, py: Python<'_>) -> Result<()> {
        self.run(py, Inner::discard_changes)
    }

    fn commit(
        &self,
        py: Python<'_>,
        message: &str,
        metadata: &str,
        rebase: bool,
        allow_empty: bool,
    ) -> Result<String> {
        let options = CommitOptions::new(message).metadata(convert::attributes(metadata)?);
        let options = options.rebase(rebase).allow_empty(allow_empty);
        Ok(self.run(py, |session| session.commit(options))?.to_string())
    }

    fn rebase(&self, py: Python<'_>) -> Result<()> {
        self.run(py, Inner::rebase)
    }

    fn fork(&self, py: Python<'_>) -> Result<Self> {
        Ok(Self(py.detach(|| self.0.fork())?))
    }

    fn merge(&self, py: Python<'_>, forks: Vec<PyRef<'_, Self>>) -> Result<()> {
        let forks: Vec<Inner> = forks.iter().map(|fork| fork.0.clone()).collect();
        self.run(py, move |session| session.merge(&forks))
    }

    fn to_bytes(&self, py: Python<'_>) -> Result<Vec<u8>> {
        self.run(py, Inner::to_bytes)
    }

    fn move_node(&self, py: Python<'_>, old: String, new: String) -> Result<()> {
        self.run(py, move |session| session.move_node(&old, &new))
    }

    fn shift_array(
        &self,
        py: Python<'_>,
        path: String,
        offsets: Vec<i64>,
        edges: Option<Vec<Option<Vec<u64>>>>,
    ) -> Result<Vec<i64>> {
        self.run(py, move |session| match edges {
            Some(edges) => session.shift_array_with_edges(
                &path,
                &offsets,
                &edges.iter().map(Option::as_deref).collect::<Vec<_>>(),
            ),
            None => session.shift_array(&path, &offsets),
        })
    }

    /// The rules run on the caller's thread, where Python sees signals and the caller's context.
    fn reindex_array(
        &self,
        py: Python<'_>,
        path: &str,
        forward: Py<PyAny>,
        backward: Option<Py<PyAny>>,
    ) -> Result<()> {
        let rule = |rule: Py<PyAny>| {
            move |from: &ChunkCoord| -> Result<Option<ChunkCoord>> {
                let to: Option<Vec<u64>> =
                    Python::attach(|py| rule.call1(py, (from.to_vec(),))?.extract(py))?;
                Ok(to.map(Into::into))
            }
        };
        let (mut forward, mut backward) = (rule(forward), backward.map(rule));
        py.detach(|| {
            self.0.try_reindex_array::<Failure>(path, &mut forward, backward.as_mut().map(|rule| rule as _))
        })
    }

    /// Fails unless `length` steps with the coordinates in `new` can be rolled in or appended. Gives warnings.
    fn check_fit(
        &self,
        py: Python<'_>,
        group: String,
        dimension: String,
        new: &Store,
        length: u64,
        is_roll: bool,
    ) -> Result<Vec<String>> {
        let new = new.0.clone();
        self.run(py, move |session| {
            session.check_fit(&group, &dimension, &Group::open(new, "")?, length, is_roll)
        })
    }

    /// The start and the stop of the room that it made.
    fn roll(
        &self,
        py: Python<'_>,
        dimension: &str,
        by: i64,
        group: &str,
        edges: Option<Vec<u64>>,
    ) -> Result<(u64, u64)> {
        let roll = edges.into_iter().fold(Roll::new(dimension, by).group(group), Roll::edges);
        let room = self.run(py, move |session| session.roll(&roll))?.vacated;
        Ok((room.start, room.end))
    }
}
