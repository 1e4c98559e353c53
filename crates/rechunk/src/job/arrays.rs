//! Running the arrays of a group side by side, where each alone would leave workers idle.

use std::sync::{Condvar, Mutex, PoisonError};

use zarr_array::driver::{Pipeline, lock};

use crate::Result;
use crate::engine::Meter;
use crate::planner::Load;

/// Calls `work` on each item, in order, and on as many at once as `room` has space for. An item that is
/// larger than `room` runs alone. The first failure stops the others.
pub(super) fn side_by_side<T: Send>(
    items: impl Iterator<Item = (T, Load)> + Send,
    room: Load,
    meter: &Meter,
    work: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    let (used, freed, failure) = (Mutex::new(Load::default()), Condvar::new(), Mutex::new(None));
    let admitted = items.map(|(item, load)| {
        let load = load.within(room);
        let waited = freed.wait_while(lock(&used), |used| used.and(load).within(room) != used.and(load));
        let mut used_now = waited.unwrap_or_else(PoisonError::into_inner);
        *used_now = used_now.and(load);
        (item, Admission { load, used: &used, freed: &freed })
    });
    let _ = Pipeline::new(room.workers, room.workers).run(admitted, |(item, _admission), _| {
        work(item).map_err(|error| {
            lock(&failure).get_or_insert(error);
            meter.stop();
        })
    });
    lock(&failure).take().map_or(Ok(()), Err)
}

/// Gives its space back when dropped, so that a panic leaves nobody waiting.
struct Admission<'a> {
    load: Load,
    used: &'a Mutex<Load>,
    freed: &'a Condvar,
}

impl Drop for Admission<'_> {
    fn drop(&mut self) {
        let mut used = lock(self.used);
        *used = Load { workers: used.workers - self.load.workers, bytes: used.bytes - self.load.bytes };
        self.freed.notify_one();
    }
}
