//! Turning the progress of sweeps into markers, and saving those.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use zarr_array::driver::lock;

use super::done::version_of;
use crate::Result;
use crate::plan::Sweep;
use crate::source::SourceReader;
use crate::target::{Claim, Marker, TaskLog};

/// A sweep that is under way.
pub(super) struct Running {
    pub(super) array: usize,
    pub(super) stage: u128,
    pub(super) log: TaskLog,
    pub(super) sweep: Arc<Sweep>,
    pub(super) source: Arc<dyn SourceReader>,
    /// What a task adds to the run's progress, in bytes.
    pub(super) task_weight: f64,
}

pub(super) struct Checkpoints<'a> {
    claim: &'a dyn Claim,
    state: Mutex<State>,
    /// Held through a save, so that a second one can't return while the first has its markers in hand.
    saving: Mutex<()>,
}

#[derive(Default)]
struct State {
    /// Every marker of earlier runs and of this one, saved or not, by array.
    markers: HashMap<usize, Vec<Marker>>,
    unsaved: Vec<Marker>,
    unsaved_weight: f64,
    running: Vec<Arc<Running>>,
}

impl State {
    fn add(&mut self, marker: Marker) {
        self.markers.entry(marker.array).or_default().push(marker.clone());
        self.unsaved.push(marker);
    }

    fn collect(&mut self, running: &Running) {
        if let Some((tasks, objects)) = running.log.take() {
            let version = version_of(&*running.source, &running.sweep, &tasks);
            self.unsaved_weight += running.task_weight * (tasks.end - tasks.start) as f64;
            self.add(Marker {
                array: running.array,
                stage: running.stage,
                tasks,
                evidence: Some((version, objects)),
            });
        }
    }
}

impl<'a> Checkpoints<'a> {
    pub(super) fn load(claim: &'a dyn Claim) -> Result<Self> {
        let mut state = State::default();
        for marker in claim.markers()? {
            state.markers.entry(marker.array).or_default().push(marker);
        }
        Ok(Self { claim, state: Mutex::new(state), saving: Mutex::default() })
    }

    pub(super) fn markers_of(&self, array: usize) -> Vec<Marker> {
        lock(&self.state).markers.get(&array).cloned().unwrap_or_default()
    }

    /// Runs a sweep, whose progress checkpoints take meanwhile. What it has done is kept even if it fails.
    pub(super) fn watch(&self, running: Running, sweep: impl FnOnce(&TaskLog) -> Result<()>) -> Result<()> {
        let running = Arc::new(running);
        lock(&self.state).running.push(running.clone());
        let outcome = sweep(&running.log);
        let mut state = lock(&self.state);
        state.running.retain(|other| !Arc::ptr_eq(other, &running));
        state.collect(&running);
        outcome
    }

    pub(super) fn add(&self, marker: Marker) {
        lock(&self.state).add(marker);
    }

    /// The progress, in bytes, that a checkpoint would save now. One slow write holds it back.
    pub(super) fn unsaved_weight(&self) -> f64 {
        let state = lock(&self.state);
        let running = state.running.iter().map(|running| running.task_weight * running.log.waiting() as f64);
        state.unsaved_weight + running.sum::<f64>()
    }

    pub(super) fn save(&self) -> Result<()> {
        let _saving = lock(&self.saving);
        let markers = {
            let mut state = lock(&self.state);
            state.running.clone().iter().for_each(|running| state.collect(running));
            state.unsaved_weight = 0.0;
            std::mem::take(&mut state.unsaved)
        };
        if markers.is_empty() { Ok(()) } else { self.claim.checkpoint(&markers) }
    }
}
