//! Which tasks of an array are done: those with a marker that the source and the target still bear out.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use zarr_array::driver::StoredArray;

use crate::Result;
use crate::exec::Stage;
use crate::meter::Meter;
use crate::plan::{AxisPartition, ChunkSet, Schedule, Sweep};
use crate::source::SourceReader;
use crate::target::{Fingerprint, Marker};

/// The version of the source that some tasks of a sweep read.
pub(super) fn version_of(source: &dyn SourceReader, sweep: &Sweep, tasks: &Range<u128>) -> u64 {
    sweep.regions_of(tasks.clone()).iter().map(|region| source.version(region)).fold(0, u64::wrapping_add)
}

/// The markers of one array, as far as they have been checked.
pub(super) struct Done<'a> {
    schedule: &'a Schedule,
    /// In order of stage and first task.
    markers: Vec<Marker>,
}

impl<'a> Done<'a> {
    /// A record's folder may have been edited, so markers that name no tasks of the plan are left out.
    pub(super) fn new(schedule: &'a Schedule, mut markers: Vec<Marker>) -> Self {
        let mut tasks = HashMap::new();
        markers.retain(|marker| {
            marker.stage < schedule.stages()
                && marker.tasks.end
                    <= *tasks
                        .entry(marker.stage)
                        .or_insert_with(|| Stage::new(schedule, marker.stage).tasks())
        });
        markers.sort_by_key(|marker| (marker.stage, marker.tasks.start));
        Self { schedule, markers }
    }

    /// Drops the markers whose part of the source has changed.
    pub(super) fn check_source(&mut self, source: &dyn SourceReader) {
        let (schedule, mut stages) = (self.schedule, HashMap::new());
        self.markers.retain(|marker| {
            let stage = stages.entry(marker.stage).or_insert_with(|| Stage::new(schedule, marker.stage));
            marker
                .evidence
                .is_none_or(|(version, _)| version == version_of(source, &stage.sweep, &marker.tasks))
        });
    }

    /// Lists the target, and drops the markers whose objects are not just those that they name. Gives all the
    /// objects that are there.
    pub(super) fn check_target(
        &mut self,
        target: &StoredArray,
        meter: &Meter,
    ) -> Result<Option<Arc<ChunkSet>>> {
        // Markers may overlap, so objects are summed between each end of one and the next.
        let ends = self
            .markers
            .iter()
            .flat_map(|marker| [(marker.stage, marker.tasks.start), (marker.stage, marker.tasks.end)]);
        let mut sums: BTreeMap<_, _> = ends.map(|end| (end, Fingerprint::default())).collect();
        let (schedule, grid) = (self.schedule, target.objects().axes());
        let mut objects = ChunkSet::empty(grid.iter().map(AxisPartition::whole).collect());
        let (mut sweeps, mut corner, mut is_empty) = (HashMap::new(), Vec::new(), true);
        target.store().list_info(target.path(), &mut |key, info| {
            let Some(object) = target.parse_key(key) else { return ControlFlow::Continue(()) };
            corner.clear();
            corner.extend(
                grid.iter().zip(object.iter()).map_while(|(axis, &index)| Some(axis.span(index)?.start)),
            );
            if corner.len() == grid.len() {
                is_empty = false;
                objects.insert(object.iter().copied());
                let band = schedule.band_of(&corner);
                let task = sweeps.entry(band).or_insert_with(|| Sweep::new(schedule, band)).task_at(&corner);
                let stage = schedule.last_stage_of(band);
                if let Some((_, sum)) = sums.range_mut(..=(stage, task)).next_back() {
                    sum.add(Fingerprint::of(&object, &info));
                }
            }
            if meter.check().is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        meter.check()?;
        self.markers.retain(|Marker { stage, tasks, evidence, .. }| {
            let mut listed = Fingerprint::default();
            sums.range((*stage, tasks.start)..(*stage, tasks.end)).for_each(|(_, sum)| listed.add(*sum));
            evidence.is_none_or(|(_, written)| written.agrees_with(listed))
        });
        objects.tidy();
        Ok((!is_empty).then(|| Arc::new(objects)))
    }

    /// Drops the markers that another check of the same ones has dropped.
    pub(super) fn keep_those_of(&mut self, other: &Self) {
        let kept: HashSet<_> = other.markers.iter().collect();
        self.markers.retain(|marker| kept.contains(marker));
    }

    /// The parts of `tasks` that have no marker.
    pub(super) fn missing(&self, stage: u128, tasks: Range<u128>) -> Vec<Range<u128>> {
        let (mut gaps, mut from) = (Vec::new(), tasks.start);
        let markers = &self.markers[self.markers.partition_point(|marker| marker.stage < stage)..];
        for marker in
            markers.iter().take_while(|marker| marker.stage == stage && marker.tasks.start < tasks.end)
        {
            gaps.push(from..marker.tasks.start);
            from = from.max(marker.tasks.end);
        }
        gaps.push(from..tasks.end);
        gaps.retain(|gap| !gap.is_empty());
        gaps
    }

    /// How many tasks a stage lacks, and how many it has in all.
    pub(super) fn lacking(&self, stage: u128) -> (u128, u128) {
        let all = Stage::new(self.schedule, stage).tasks();
        (self.missing(stage, 0..all).iter().map(|gap| gap.end - gap.start).sum(), all)
    }

    pub(super) fn has_stage(&self, stage: u128) -> bool {
        self.lacking(stage).0 == 0
    }

    /// The first stage that writes the target and isn't complete.
    pub(super) fn first_incomplete(&self) -> Option<u128> {
        let mut stages = (0..self.schedule.band_count()).map(|band| self.schedule.last_stage_of(band));
        stages.find(|&stage| !self.has_stage(stage))
    }
}
