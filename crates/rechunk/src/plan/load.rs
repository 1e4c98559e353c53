//! How the arrays of a group share workers and memory.

use super::input::PlanInput;
use super::schedule::Schedule;

/// What a run holds beyond its plan: stacks, shard indexes, the records of buffers and of a sparse source. For one
/// array the process's own allowance covers it.
const ALLOWANCE: u64 = 8 << 20;

/// What an array takes while it runs, or what all may take together.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Load {
    pub(crate) workers: usize,
    pub(crate) bytes: u64,
}

impl Load {
    /// An array that uses scratch takes everything, so that the scratch of two is never needed at once.
    pub(crate) fn of(input: &PlanInput, schedule: &Schedule) -> Self {
        match schedule.uses_scratch() {
            true => Self { workers: usize::MAX, bytes: u64::MAX },
            false => Self {
                workers: schedule.sweep.workers,
                bytes: (schedule.peak_bytes - input.fixed).saturating_add(ALLOWANCE),
            },
        }
    }

    /// The room that some arrays share within a memory limit, and the most memory that they then hold.
    pub(crate) fn room(arrays: &[(&PlanInput, &Schedule)], memory: u64) -> (Self, u64) {
        let most =
            |of: fn(&PlanInput, &Schedule) -> u64| arrays.iter().map(|(p, s)| of(p, s)).max().unwrap_or(0);
        let (alone, fixed) = (most(|_, schedule| schedule.peak_bytes), most(|input, _| input.fixed));
        // Twice the requests let one array start while the last of another are still on their way.
        let wanted =
            most(|input, _| (input.cores + 2 * input.read.requests.max(input.write.requests)) as u64);
        let loads =
            arrays.iter().filter(|(_, schedule)| !schedule.uses_scratch()).map(|(p, s)| Self::of(p, s));
        let all = loads.clone().fold(Self::default(), Self::and);
        let workers = all.workers.min(wanted as usize).max(1);
        // No mix of arrays holds more for each worker than the one that holds most.
        let filled =
            loads.map(|load| load.bytes.div_ceil(load.workers as u64).saturating_mul(workers as u64));
        let bytes = filled
            .max()
            .unwrap_or(0)
            .min(all.bytes)
            .saturating_sub(ALLOWANCE)
            .min(memory.saturating_sub(fixed));
        (Self { workers, bytes: bytes.saturating_add(ALLOWANCE) }, alone.max(bytes + fixed))
    }

    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            workers: self.workers.saturating_add(other.workers),
            bytes: self.bytes.saturating_add(other.bytes),
        }
    }
}
