//! Checking that a repository is whole.

use std::collections::{BTreeSet, HashSet};

use crate::catalog::{decode_page, decode_page_list};
use crate::changes::Changes;
use crate::objects::{Objects, Value};
use crate::reach::{Found, Reach};
use crate::snapshot::Snapshot;
use crate::{Error, Repository, Result, log, parallel, session, tree, wire};

/// Values that are read together, and the most bytes of one that are held at a time.
const BATCH: usize = 1024;
const PIECE: u64 = 4 << 20;

/// What [`Repository::verify`] found.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct VerifyReport {
    /// Snapshots that were checked: all in the history of a branch or a tag, less the expired ones.
    pub snapshots: u64,
    /// Bytes of chunks and files that passed their checksums, apart from those inside manifests.
    pub bytes: u64,
    /// Each thing that is missing or damaged, with its place. The repository is sound if there is none.
    pub problems: BTreeSet<String>,
}

impl Repository {
    /// Reads the log and all that the kept snapshots refer to, and checks every checksum.
    ///
    /// # Errors
    /// If the store fails. Damage is not an error, but part of the report.
    pub fn verify(&self) -> Result<VerifyReport> {
        loop {
            let head = self.log.head()?;
            let report = self.verify_as_of(&head)?;
            // What a collection has deleted meanwhile is no damage.
            if report.problems.is_empty() || !self.log.head()?.keeps_less_than(&head) {
                return Ok(report);
            }
        }
    }

    fn verify_as_of(&self, head: &log::Head) -> Result<VerifyReport> {
        let (objects, mut report) = (self.objects(), VerifyReport::default());
        self.log.check_whole().or_else(|error| report.note(error))?;
        let mut numbers = 0..=head.entry.number;
        while !numbers.is_empty() && report.problems.len() < BATCH {
            let entries =
                parallel::map(&*self.store, numbers.by_ref().take(BATCH), |at| Ok(self.log.entry(at).err()))?;
            entries.into_iter().flatten().try_for_each(|error| report.note(error))?;
        }
        let mut snapshots = Vec::new();
        for snapshot in self.history(head.tips()).with_records(self.records()?) {
            match snapshot {
                Ok(snapshot) => snapshots.extend((!head.is_expired(&snapshot)).then_some(snapshot)),
                Err(error) => report.note(error)?,
            }
        }
        report.snapshots = snapshots.len() as u64;
        let (mut seen, mut unread) = (HashSet::new(), Vec::new());
        let mut reach = Reach::new(&objects, |found| match found {
            Found::Content(value @ Value::Stored(extent)) if seen.insert(*extent) => {
                unread.push(value.clone());
                if unread.len() < BATCH { Ok(()) } else { report.read(&objects, &mut unread) }
            }
            Found::Failure(error) => report.note(error),
            _ => Ok(()),
        });
        snapshots.iter().try_for_each(|snapshot| reach.snapshot(snapshot))?;
        report.read(&objects, &mut unread)?;
        Ok(report)
    }
}

impl VerifyReport {
    fn note(&mut self, error: Error) -> Result<()> {
        match error {
            Error::Store(error) if error.kind() == zarr_array::store::StoreErrorKind::Corrupt => {
                self.problems.insert(error.to_string());
                Ok(())
            }
            other => Err(other),
        }
    }

    fn read(&mut self, objects: &Objects, values: &mut Vec<Value>) -> Result<()> {
        let check = |value: Value| {
            let mut pieces = (0..value.len()).step_by(PIECE as usize);
            let read = pieces
                .try_for_each(|at| objects.read(&value, at..value.len().min(at + PIECE), &mut Vec::new()));
            Ok(read.map(|()| value.len()))
        };
        for outcome in parallel::map(&*objects.store, values.drain(..), check)? {
            match outcome {
                Ok(len) => self.bytes += len,
                Err(error) => self.note(error)?,
            }
        }
        Ok(())
    }
}

/// Gives `bytes` to every parser, behind the checksums and the compression. None may panic.
#[doc(hidden)]
pub fn fuzz_parsers(bytes: &[u8]) {
    let _ = wire::record(bytes, crate::snapshot::KIND, Snapshot::decode);
    let _ = wire::decompress(bytes);
    let _ = wire::whole(bytes, log::Entry::decode);
    let _ = wire::whole(bytes, Snapshot::decode);
    let _ = wire::whole(bytes, decode_page_list);
    let _ = wire::whole(bytes, decode_page);
    let _ = wire::whole(bytes, tree::Node::decode);
    let _ = wire::whole(bytes, session::Parcel::decode);
    if let Ok(changes) = wire::whole(bytes, Changes::decode) {
        Changes::union([&changes, &changes]).conflicts(&changes, |_| false, &mut BTreeSet::new());
    }
}
