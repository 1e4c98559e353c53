//! The shares in which a job runs on many machines.

use std::ops::Range;

use crate::exec::Stage;
use crate::plan::Schedule;
use crate::{Error, Result};

/// One share of one stage of a job. The parts of a stage write disjoint objects, may run anywhere and at
/// once, and may be repeated.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Part {
    pub(super) stage: u64,
    index: u64,
    pub(super) count: u64,
}

impl Part {
    /// Part `index` of `count`, in a stage. Both `stage` and `index` start at 0.
    ///
    /// # Errors
    /// If `index` is not below `count`.
    pub fn new(stage: u64, index: u64, count: u64) -> Result<Self> {
        if index >= count {
            return Err(Error::Invalid(format!(
                "there is no part {index} of {count}; parts are numbered from 0"
            )));
        }
        Ok(Self { stage, index, count })
    }

    /// The stages of the `nth` array that it has a share in: the same pass over each of a few bands.
    pub(super) fn stages(self, nth: usize, schedule: &Schedule) -> impl Iterator<Item = u128> + use<> {
        let (per_band, count) = (schedule.stages_per_band(), u128::from(self.count));
        let (first, turns) = self.turns(nth, schedule);
        let (bands, pass) = (
            first + turns.start / count..first + turns.end.div_ceil(count),
            u128::from(self.stage) % per_band,
        );
        bands.map(move |band| band * per_band + pass)
    }

    /// Each band of a stage has as many turns as there are parts. This gives the first band, and the part's turns.
    /// Parts take turns to be first, so that many small arrays don't all fall to one.
    fn turns(self, nth: usize, schedule: &Schedule) -> (u128, Range<u128>) {
        let first = u128::from(self.stage) / schedule.stages_per_band() * schedule.bands_at_once();
        let bands = schedule.band_count().saturating_sub(first).min(schedule.bands_at_once());
        let place = (u128::from(self.index) + nth as u128) % u128::from(self.count);
        (first, place * bands..(place + 1) * bands)
    }

    /// Its tasks in one of those stages.
    pub(super) fn share(self, nth: usize, schedule: &Schedule, stage: &Stage) -> Range<u128> {
        let (count, (first, turns)) = (u128::from(self.count), self.turns(nth, schedule));
        let (each, rest) = (stage.tasks() / count, stage.tasks() % count);
        let start = |turn: u128| {
            let turn = turn.saturating_sub((stage.band - first) * count).min(count);
            // A part that has a run of turns must not get all that is left over.
            each * turn + if schedule.bands_at_once() == 1 { turn.min(rest) } else { rest * turn / count }
        };
        start(turns.start)..start(turns.end)
    }
}

/// What the parts of a started job share.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ticket {
    /// What to pass to [`Job::run_part`](crate::Job::run_part) and [`Job::finish`](crate::Job::finish). It holds
    /// no credentials.
    pub text: String,
    /// The stages to run; 0 if an earlier run has completed the job.
    pub stages: u64,
}

#[cfg(test)]
mod tests {
    use zarr_meta::{ChunkGrid, Region};

    use super::*;
    use crate::Plan;

    #[test]
    fn parts_share_the_tasks_of_many_bands_evenly_and_leave_none_out() {
        let shape = [41 * 8760, 721, 1440];
        let [maps, years] =
            [[1, 721, 1440], [8760, 16, 32]].map(|to| ChunkGrid::regular(&shape, &to).unwrap().into());
        for (max_scratch, stages) in [(u64::MAX, 2), (500 << 30, 8), (40 << 30, 82)] {
            let plan =
                Plan::for_layouts(&maps, &Region::whole(&shape), &years, 4, 2 << 30, max_scratch).unwrap();
            let schedule = plan.arrays[0].schedule.as_ref().unwrap();
            assert_eq!((plan.stages(), schedule.stages()), (stages, 82));
            for count in [1, 7, 200] {
                let mut done = [0; 82];
                for stage in 0..stages {
                    let mut take = |index| {
                        let part = Part::new(stage, index, count).unwrap();
                        let tasks = part.stages(0, schedule).map(|number| {
                            let share = part.share(0, schedule, &Stage::new(schedule, number));
                            assert_eq!(schedule.part_stage_of(number), stage.into());
                            assert_eq!(std::mem::replace(&mut done[number as usize], share.end), share.start);
                            share.end - share.start
                        });
                        tasks.sum()
                    };
                    let shares: Vec<u128> = (0..count).map(&mut take).collect();
                    let (least, most) = (shares.iter().min().unwrap(), shares.iter().max().unwrap());
                    assert!(*most <= least + least / 8 + 2, "{shares:?}");
                }
                assert!((0..82).all(|number| done[number] == Stage::new(schedule, number as u128).tasks()));
            }
        }
    }
}
