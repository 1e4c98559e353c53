//! The plan of one array.

use std::fmt;

use zarr_meta::{ChunkLayout, Region, text};

use super::geometry::Method;
use super::input::PlanInput;
use super::schedule::Schedule;
use super::search;
use super::views::Views;
use crate::{Error, Result};

/// How an array gets to its new chunks, from the cheapest way up.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Strategy {
    /// The chunks stay as they are, and move undecoded.
    Copy,
    /// Source chunks are decoded into unfinished target chunks in memory, some of them more than once.
    OnePass,
    /// The source is decoded into scratch, and the target is made from that.
    TwoPass,
}

impl fmt::Display for Strategy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Copy => "copy",
            Self::OnePass => "one-pass",
            Self::TwoPass => "two-pass",
        })
    }
}

/// What is to be planned for one array.
#[derive(Debug, Clone)]
pub(crate) struct Request {
    /// Relative to the source node.
    pub(crate) path: String,
    /// For messages.
    pub(crate) place: String,
    pub(crate) selection: Region,
    pub(crate) source: ChunkLayout,
    pub(crate) target: ChunkLayout,
    pub(crate) input: PlanInput,
    pub(crate) views: Option<Views>,
    pub(crate) max_mem: u64,
    pub(crate) max_scratch: u64,
}

#[derive(Debug)]
pub(crate) struct ArrayPlan {
    pub(crate) request: Request,
    /// `None` for an array without elements.
    pub(crate) schedule: Option<Schedule>,
}

impl Request {
    pub(crate) fn plan(self) -> Result<ArrayPlan> {
        self.scheduled(|request| search::choose(&request.input, request.max_mem, request.max_scratch))
    }

    pub(crate) fn scheduled(self, choose: impl FnOnce(&Self) -> Result<Schedule, u64>) -> Result<ArrayPlan> {
        match (!self.selection.is_void()).then(|| choose(&self)).transpose() {
            Ok(schedule) => Ok(ArrayPlan { request: self, schedule }),
            Err(needed) => Err(Error::TooLittleMemory { place: self.place, limit: self.max_mem, needed }),
        }
    }
}

impl ArrayPlan {
    pub(super) fn strategy(&self) -> Strategy {
        match self.schedule.as_ref().map(|schedule| &schedule.geometry.method) {
            None | Some(Method::Copy) => Strategy::Copy,
            Some(Method::OnePass) => Strategy::OnePass,
            Some(Method::TwoPass { .. }) => Strategy::TwoPass,
        }
    }

    pub(super) fn reason(&self) -> String {
        let Request { input, max_mem, max_scratch, .. } = &self.request;
        let Some(schedule) = &self.schedule else { return "there is no element to move".into() };
        let times = |passes: f64| format!("{passes:.2} times");
        let limit = text::bytes(*max_mem);
        match self.strategy() {
            Strategy::Copy => "the chunks and their codecs stay the same, so they move undecoded".into(),
            Strategy::OnePass if input.is_level && input.level_reads > 0 => {
                "the level above it has no room in scratch, so it is computed from the source again".into()
            }
            Strategy::OnePass if input.is_level => "it is computed from the level above it".into(),
            Strategy::OnePass if schedule.reads == input.source_chunks() => {
                format!("the unfinished target chunks fit in {limit}, so each source chunk is read once")
            }
            Strategy::OnePass => {
                let why = match search::choose(input, *max_mem, u64::MAX) {
                    _ if input.is_variable => "variable-length values can't go through scratch".into(),
                    _ if *max_scratch == 0 => "scratch is not allowed".into(),
                    Ok(free) if free.uses_scratch() => {
                        format!("scratch is limited to {}", text::bytes(*max_scratch))
                    }
                    _ => "that costs less than a pass through scratch".into(),
                };
                let slabs = if input.slabs().is_some() { " over, in slabs of its chunks" } else { "" };
                format!("within {limit} the source is read {}{slabs}; {why}", times(schedule.passes))
            }
            Strategy::TwoPass => {
                let one = search::choose(input, *max_mem, 0).map_or(0.0, |one| one.passes);
                let bands = match schedule.band_count() {
                    1 => String::new(),
                    bands => format!(
                        "; scratch holds it in {} bands, read {}",
                        text::count(bands),
                        times(schedule.passes)
                    ),
                };
                let merges = match schedule.spills.len() - 1 {
                    0 => String::new(),
                    1 => "; a merge pass in between keeps the reads of scratch large".to_owned(),
                    merges => format!("; {merges} merge passes in between keep the reads of scratch large"),
                };
                format!("within {limit} one pass would read the source {}{bands}{merges}", times(one))
            }
        }
    }
}
