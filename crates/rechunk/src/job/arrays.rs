//! Running the arrays of a group side by side, where each alone would leave workers idle.

use std::sync::Mutex;

use zarr_array::driver::{Pipeline, Semaphore, lock};

use crate::meter::Meter;
use crate::plan::Load;
use crate::{Error, Result};

/// Calls `work` on each item, on as many at once as `room` has space for. An item that is larger than `room`
/// runs alone. The first failure stops the others, and is the one that is told.
pub(super) fn side_by_side<T: Send>(
    items: impl Iterator<Item = (T, Load)> + Send,
    room: Load,
    meter: &Meter,
    work: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    let (workers, bytes) = (Semaphore::new(room.workers as u64), Semaphore::new(room.bytes));
    // Only the item that has its turn waits for room, so that a large one isn't passed for ever.
    let (turn, failure) = (Mutex::new(()), Mutex::new(None));
    let outcome = Pipeline::new(room.workers, room.workers).run(items, |(item, load), _| {
        let turn = lock(&turn);
        let _room = (workers.take(load.workers as u64), bytes.take(load.bytes));
        drop(turn);
        meter.check().and_then(|()| work(item)).map_err(|error| {
            lock(&failure).get_or_insert(error);
            meter.stop();
        })
    });
    outcome.map_err(|()| lock(&failure).take().unwrap_or(Error::Cancelled))
}
