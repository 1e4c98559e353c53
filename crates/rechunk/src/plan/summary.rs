//! What a rechunk will do, and what it will take.

use std::sync::Arc;

use zarr_meta::json::{Value, json};
use zarr_meta::{ChunkLayout, Region};

use super::advice::{self, count};
use super::appended::Appended;
use super::array::{ArrayPlan, Request, Strategy};
use super::input::PlanInput;
use super::load::Load;
use super::schedule::Schedule;
use super::search;
use super::steps::{self, Step};
use super::views::Views;
use crate::{Error, Result};

/// The memory limit where none is set: 1 GiB, whatever the machine, so that a plan is the same everywhere.
pub const DEFAULT_MAX_MEM: u64 = 1 << 30;

/// The plan for an array, or for all the arrays of a group. Counts are sums, and saturate. Arrays that would
/// leave workers idle run side by side within the memory limit; one that uses scratch runs alone.
#[derive(Debug, Clone)]
pub struct Plan {
    pub(crate) arrays: Vec<Arc<ArrayPlan>>,
    warnings: Vec<String>,
    pub(crate) appended: Option<Appended>,
    /// How many of them, at the start, are advice that depends on the limits.
    advice_count: usize,
}

impl Plan {
    /// Plans from layouts alone: for uncompressed chunks on one thread, with local scratch. The target has
    /// the shape of `selection`. For stored arrays, `Job::plan` also counts codecs, stores and threads.
    ///
    /// # Errors
    /// If the shapes disagree, or no plan fits in `max_mem`.
    pub fn for_layouts(
        source: &ChunkLayout,
        selection: &Region,
        target: &ChunkLayout,
        item_size: u64,
        max_mem: u64,
        max_scratch: u64,
    ) -> Result<Self> {
        if !Region::whole(source.shape()).encloses(selection) || selection.shape() != target.shape() {
            return Err(Error::Invalid(format!(
                "the selection {selection} must lie within the source's shape {:?}, and have the target's shape {:?}",
                source.shape(),
                target.shape()
            )));
        }
        let shards = target.is_sharded().then(|| target.write_grid());
        let mut input =
            PlanInput::new(source.read_grid(), selection, target.read_grid(), shards, item_size.max(1));
        input.is_copy = input.has_same_chunks();
        let (selection, source, target) = (selection.clone(), source.clone(), target.clone());
        let (path, place) = (String::new(), "the array".into());
        let views = Views::of(&vec![None; selection.len()], &Vec::from_iter(0..selection.len()), item_size);
        let request = Request { path, place, selection, source, target, input, views, max_mem, max_scratch };
        Self::new([request.plan()]).map(Self::with_advice)
    }

    /// Of several arrays that don't fit, the error names the one that needs most, so that one retry does.
    pub(crate) fn new(arrays: impl IntoIterator<Item = Result<ArrayPlan>>) -> Result<Self> {
        let (plans, errors): (Vec<_>, Vec<_>) = arrays.into_iter().partition(Result::is_ok);
        let need = |error: &Error| {
            if let Error::TooLittleMemory { needed, .. } = error { *needed } else { u64::MAX }
        };
        let plans = plans.into_iter().flatten().map(Arc::new).collect();
        errors.into_iter().filter_map(Result::err).max_by_key(need).map_or(Ok(Self::of(plans)), Err)
    }

    fn of(arrays: Vec<Arc<ArrayPlan>>) -> Self {
        Self { arrays, warnings: Vec::new(), advice_count: 0, appended: None }
    }

    /// Gives a plan that has no warnings yet those of its own waste.
    pub(crate) fn with_advice(self) -> Self {
        let warnings = advice::warnings(self.arrays.iter().map(|array| &**array), self.appended.is_some());
        Self { advice_count: warnings.len(), warnings, ..self }
    }

    /// What the user should know of the target, though it is no error: a sentence each, with its cure.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    #[doc(hidden)]
    #[must_use]
    pub fn with_warnings(mut self, more: &[String]) -> Self {
        self.warnings.extend_from_slice(more);
        self
    }

    /// What an append adds. Its other figures are then upper bounds: they count all of each chunk or shard that the
    /// source's steps touch, as if the source gave it.
    pub fn appended(&self) -> Option<&Appended> {
        self.appended.as_ref()
    }

    /// The same job under another memory limit.
    ///
    /// # Errors
    /// If no plan fits.
    pub fn with_max_mem(&self, max_mem: u64) -> Result<Self> {
        Self::new(self.requests().map(|request| Request { max_mem, ..request.clone() }.plan()))
            .map(|plan| Self { appended: self.appended.clone(), ..plan })
            .map(|plan| plan.with_advice().with_warnings(&self.warnings[self.advice_count..]))
    }

    /// Each array's path within the source, and its own plan.
    pub fn arrays(&self) -> impl ExactSizeIterator<Item = (&str, Self)> {
        self.arrays.iter().map(|array| (array.request.path.as_str(), Self::of(vec![array.clone()])))
    }

    /// The source's layout and the target's, if this is the plan of one array.
    pub fn layouts(&self) -> Option<(&ChunkLayout, &ChunkLayout)> {
        self.only().map(|array| (&array.request.source, &array.request.target))
    }

    /// The costliest strategy that any array has.
    pub fn strategy(&self) -> Strategy {
        self.arrays.iter().map(|array| array.strategy()).max().unwrap_or(Strategy::Copy)
    }

    /// Why it has that strategy, in a sentence.
    pub fn reason(&self) -> String {
        let largest =
            self.arrays.iter().max_by_key(|array| (array.strategy(), array.request.input.total_bytes()));
        largest.map_or_else(|| "there is no array".into(), |array| array.reason())
    }

    /// Source chunks read, each as often as it is. Under shards these are the inner chunks.
    pub fn source_reads(&self) -> u128 {
        let copied = self.arrays.iter().filter(|array| !array.request.input.is_level);
        let reads = copied.filter_map(|array| Some(array.schedule.as_ref()?.reads));
        sum(reads.chain(self.requests().map(|request| request.input.level_reads)))
    }

    /// The source chunks that the selection touches, which any plan must read.
    pub fn least_reads(&self) -> u128 {
        sum(self
            .requests()
            .filter(|request| !request.input.is_level)
            .map(|request| request.input.source_chunks()))
    }

    /// Objects stored in the target: chunks, or shards. Those of nothing but fill are left out at run time.
    pub fn target_writes(&self) -> u128 {
        sum(self.requests().map(|request| request.input.target_objects()))
    }

    /// The decoded size of the target.
    pub fn total_bytes(&self) -> u128 {
        sum(self.requests().map(|request| request.input.total_bytes()))
    }

    /// The most memory that the run holds.
    pub fn peak_bytes(&self) -> u64 {
        self.room().1
    }

    /// What the arrays share as they run, and the most memory that they then hold.
    pub(crate) fn room(&self) -> (Load, u64) {
        let arrays =
            self.arrays.iter().filter_map(|array| Some((&array.request.input, array.schedule.as_ref()?)));
        Load::room(&arrays.collect::<Vec<_>>(), self.max_mem())
    }

    /// The memory limit that it was made for.
    pub fn max_mem(&self) -> u64 {
        self.requests().map(|request| request.max_mem).max().unwrap_or(0)
    }

    /// The most values that a whole run has in scratch at once, before they are packed. Checksums and tables add 12
    /// bytes to each piece. Parts may fill as much as the limit on scratch allows, which saves them stages.
    pub fn scratch_bytes(&self) -> u128 {
        let levels = self.requests().map(|request| request.input.cache_bytes).max().unwrap_or(0);
        self.schedules().map(|schedule| schedule.scratch_bytes).max().unwrap_or(0) + u128::from(levels)
    }

    /// The mean of the values that one read of scratch brings, in bytes, in the pass where that is least.
    fn scratch_read_bytes(&self) -> Option<u64> {
        let mean = |array: &Arc<ArrayPlan>| {
            let schedule = array.schedule.as_ref().filter(|schedule| schedule.uses_scratch())?;
            Some((array.request.input.total_bytes() as f64 / schedule.pieces) as u64)
        };
        self.arrays.iter().filter_map(mean).min()
    }

    /// The most threads that compute at once. A tight limit allows fewer than were asked for.
    pub fn threads(&self) -> usize {
        let cores = self.arrays.iter().map(|array| array.request.input.cores).max().unwrap_or(1);
        let spills =
            self.schedules().flat_map(|schedule| &schedule.spills).map(|spill| spill.concurrency.threads);
        let alone = self.schedules().map(|schedule| schedule.sweep.threads).chain(spills).max();
        let together = self.schedules().filter(|schedule| !schedule.uses_scratch());
        let together = together.map(|schedule| schedule.sweep.threads).fold(0, usize::saturating_add);
        alone.unwrap_or(1).max(together.min(cores))
    }

    /// The number of stages, each of which must end before the next starts.
    pub fn stages(&self) -> u64 {
        self.schedules().map(Schedule::part_stages).max().unwrap_or(1).try_into().unwrap_or(u64::MAX)
    }

    /// A figure for comparing plans of one job: roughly the seconds spent reading and in scratch.
    #[doc(hidden)]
    pub fn cost(&self) -> f64 {
        self.schedules().map(|schedule| schedule.cost / 1e9).sum()
    }

    /// The least memory limit at which no source chunk is read twice, without scratch.
    pub fn read_once_bytes(&self) -> u64 {
        let filled = self.requests().filter(|request| !request.selection.is_void());
        filled.map(|request| search::read_once_memory(&request.input)).max().unwrap_or(0)
    }

    /// The reads and writes in order, for a caller that does its own I/O. `None` unless this is the plan of
    /// one array, from [`for_layouts`](Self::for_layouts), that needs no scratch.
    pub fn steps(&self) -> Option<impl Iterator<Item = Step> + Send + use<>> {
        steps::of(self.only()?.clone())
    }

    /// The figures as one object, with those of each array under `arrays`. Under `access` is what reading one map and
    /// one time series of the largest array costs, before and after.
    pub fn to_json(&self) -> Value {
        let mut object = self.figures();
        let array = |(path, plan): (&str, Self)| {
            let (request, mut object) = (&plan.arrays[0].request, plan.figures());
            object["path"] = json!(path);
            object["shape"] = json!(request.target.shape());
            object["chunks"] = json!(request.target.chunks());
            object["shards"] = json!(request.target.shards());
            object
        };
        let with_views =
            self.requests().filter(|request| request.views.is_some() && !request.selection.is_void());
        let largest = with_views.max_by_key(|request| request.input.total_bytes());
        object["access"] = largest.and_then(advice::access).into();
        object["warnings"] = json!(self.warnings);
        if let Some(appended) = &self.appended {
            object["appended"] = appended.to_json();
        }
        object["arrays"] = self.arrays().map(array).collect();
        object
    }

    fn figures(&self) -> Value {
        json!({
            "strategy": self.strategy().to_string(),
            "reason": self.reason(),
            "source_reads": count(self.source_reads()),
            "least_reads": count(self.least_reads()),
            "target_writes": count(self.target_writes()),
            "total_bytes": count(self.total_bytes()),
            "peak_bytes": self.peak_bytes(),
            "max_mem": self.max_mem(),
            "scratch_bytes": count(self.scratch_bytes()),
            "scratch_read_bytes": self.scratch_read_bytes(),
            "threads": self.threads(),
            "stages": self.stages(),
        })
    }

    fn only(&self) -> Option<&Arc<ArrayPlan>> {
        self.arrays.first().filter(|_| self.arrays.len() == 1)
    }

    fn requests(&self) -> impl Iterator<Item = &Request> {
        self.arrays.iter().map(|array| &array.request)
    }

    fn schedules(&self) -> impl Iterator<Item = &Schedule> {
        self.arrays.iter().filter_map(|array| array.schedule.as_ref())
    }
}

fn sum(counts: impl Iterator<Item = u128>) -> u128 {
    counts.fold(0, u128::saturating_add)
}
