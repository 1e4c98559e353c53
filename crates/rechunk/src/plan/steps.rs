//! A one-pass plan as a list of steps, for a source that zgrid can't read itself.

use std::sync::Arc;

use zarr_meta::Region;

use super::array::ArrayPlan;
use super::chunk_set::Wanted;
use super::order::Sweep;
use super::walk::Boxes;

/// One step of [`Plan::steps`](crate::Plan::steps).
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Step {
    /// Read part of one source chunk, and copy it into the target chunks that it overlaps.
    #[non_exhaustive]
    Read {
        /// The elements, in the source.
        source: Region,
        /// The same elements, in the target.
        target: Region,
    },
    /// This target chunk is complete, and no later step touches it.
    Write(Region),
}

pub(crate) fn of(plan: Arc<ArrayPlan>) -> Option<impl Iterator<Item = Step> + Send> {
    let is_plain = |counts: &[u64]| counts.iter().all(|&count| count == 1);
    let schedule = plan.schedule.clone();
    if schedule
        .as_ref()
        .is_some_and(|s| s.uses_scratch() || !is_plain(&s.geometry.batch) || !is_plain(&s.geometry.read))
    {
        return None;
    }
    let sweeps = schedule.map(|schedule| Sweep::new(&schedule, 0)).into_iter();
    let reads = sweeps
        .flat_map(|sweep| sweep.reads(0..u128::MAX, Wanted::all()).map(move |read| (sweep.clone(), read)));
    Some(reads.flat_map(move |(sweep, read)| {
        let shifted = read.region.iter().zip(plan.request.selection.iter());
        let source = shifted.map(|(side, all)| side.start + all.start..side.end + all.start).collect();
        let first = Step::Read { source, target: read.region.clone().into() };
        let touched = sweep.axes.iter().zip(&read.region).map(|(axis, side)| axis.batches.covering(side));
        let batches = Boxes::new(touched.collect(), (0..read.region.len()).collect(), |_| true);
        let writes = batches.filter_map(move |batch| {
            let region: Region =
                sweep.axes.iter().zip(&batch).map(|(axis, at)| axis.batches.span(at)).collect();
            (sweep.last_read(&read.tile, &region) == read.nth).then_some(Step::Write(region))
        });
        [first].into_iter().chain(writes)
    }))
}
