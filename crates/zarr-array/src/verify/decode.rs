//! Decoding every stored chunk of one array.

use std::sync::Mutex;

use zarr_meta::{ChunkCoord, Region};

use super::{Finding, Reporter};
use crate::driver::lock;
use crate::store::StoreErrorKind;
use crate::{Array, Error, Result, Selected};

/// So many failed requests in a row mean that the store is down, and not that its objects are bad.
const OUTAGE: u32 = 16;
/// Faults are reported in the order of their chunks, in lots of this many.
const LOT: usize = 4096;

struct Faults<'a, 'b> {
    report: &'a mut Reporter<'b>,
    pending: Vec<(ChunkCoord, Error)>,
    failed_requests: u32,
}

impl Faults<'_, '_> {
    fn add(&mut self, object: &ChunkCoord, error: Error) -> Result<()> {
        self.failed_requests += u32::from(
            matches!(&error, Error::Store(e) if matches!(e.kind(), StoreErrorKind::Io | StoreErrorKind::Denied)),
        );
        if self.failed_requests >= OUTAGE || matches!(error, Error::Cancelled) {
            return Err(error);
        }
        self.pending.push((object.clone(), error));
        if self.pending.len() == LOT {
            self.flush();
        }
        Ok(())
    }

    fn flush(&mut self) {
        self.pending.sort_by(|a, b| a.0.cmp(&b.0));
        self.pending.drain(..).for_each(|(_, error)| self.report.add(Finding::Unreadable(error)));
    }
}

pub(super) fn check(array: &Array, report: &mut Reporter<'_>) -> Result<()> {
    let state = array.state();
    let selected = Selected::of_region(&Region::whole(state.metadata.shape()));
    let job = match array.job(&state, &selected) {
        Ok(job) => job,
        Err(error) => {
            report.add(Finding::Unreadable(error));
            return Ok(());
        }
    };
    let (candidates, reader) = (job.candidates()?, job.reader());
    let faults = Mutex::new(Faults { report, pending: Vec::new(), failed_requests: 0 });
    let outcome = job.run(job.objects(&candidates), |object, worker| {
        let (mut chunks, mut bytes) = (0, 0);
        let fetched = job.batches(&object).try_for_each(|batch| {
            job.visit_batch(&reader, &batch, worker, |chunk, encoded, workspace| {
                let Some(encoded) = encoded else { return Ok(()) };
                (chunks, bytes) = (chunks + 1, bytes + encoded.len() as u64);
                let decoded = job.decoded((chunk, &job.stored.chunk_shape(chunk)), encoded, workspace);
                decoded.map(drop).or_else(|error| lock(&faults).add(&object, error))
            })
        });
        let mut faults = lock(&faults);
        faults.report.tally.chunks += chunks;
        faults.report.tally.bytes += bytes;
        fetched.map(|()| faults.failed_requests = 0).or_else(|error| faults.add(&object, error))
    });
    lock(&faults).flush();
    outcome
}
