//! A range of indices cut into sections, in a size that doesn't grow with their number.

use std::ops::Range;

use zarr_meta::Run;

/// Equal segments in a row, each cut into steps.
#[derive(Debug, Clone)]
struct Stretch {
    start: u64,
    first_section: u64,
    segment: u64,
    step: u64,
}

#[derive(Debug, Clone)]
pub(crate) struct Cuts {
    stretches: Vec<Stretch>,
    count: u64,
    end: u64,
}

impl Cuts {
    /// Cuts after each segment, and evenly within those that are longer than `cap`.
    pub(crate) fn new(start: u64, segments: &[Run], cap: u64) -> Self {
        let (mut end, mut count, mut stretches) = (start, 0, Vec::new());
        for run in segments {
            let step = run.edge.div_ceil(run.edge.div_ceil(cap));
            stretches.push(Stretch { start: end, first_section: count, segment: run.edge, step });
            end += run.edge * run.count;
            count += run.edge.div_ceil(step) * run.count;
        }
        Self { stretches, count, end }
    }

    pub(crate) fn count(&self) -> u64 {
        self.count
    }

    /// The index at which a section starts; the end, past the last.
    pub(crate) fn start(&self, section: u64) -> u64 {
        if section >= self.count {
            return self.end;
        }
        let stretch = &self.stretches[self.stretches.partition_point(|s| s.first_section <= section) - 1];
        let (nth, per_segment) = (section - stretch.first_section, stretch.segment.div_ceil(stretch.step));
        stretch.start + nth / per_segment * stretch.segment + nth % per_segment * stretch.step
    }

    /// The indices of some sections.
    pub(crate) fn span(&self, sections: &Range<u64>) -> Range<u64> {
        self.start(sections.start)..self.start(sections.end)
    }

    /// The section that holds an index.
    pub(crate) fn locate(&self, index: u64) -> u64 {
        let stretch = &self.stretches[self.stretches.partition_point(|s| s.start <= index) - 1];
        let (segment, within) =
            ((index - stretch.start) / stretch.segment, (index - stretch.start) % stretch.segment);
        stretch.first_section + segment * stretch.segment.div_ceil(stretch.step) + within / stretch.step
    }
}
