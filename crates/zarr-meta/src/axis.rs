//! How one axis is cut into chunks.

use std::ops::Range;
use std::sync::Arc;

use crate::error::invalid;
use crate::limits::MAX_LENGTH;
use crate::{Error, Result};

/// So many chunks in a row with the same edge.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Run {
    /// Elements in each chunk.
    pub edge: u64,
    /// Number of chunks.
    pub count: u64,
}

impl Run {
    /// `count` chunks of `edge` elements.
    pub const fn new(edge: u64, count: u64) -> Self {
        Self { edge, count }
    }

    /// Adds it to a listing, unless it holds no element.
    pub(crate) fn push_onto(self, sizes: &mut Vec<Self>) {
        match sizes.last_mut() {
            _ if self.edge == 0 || self.count == 0 => {}
            Some(last) if last.edge == self.edge => last.count += self.count,
            _ => sizes.push(self),
        }
    }
}

/// A run with the chunk index and the element at which it starts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct Placed {
    run: Run,
    index: u64,
    start: u64,
}

/// The length of an axis, and its declared chunk edges.
///
/// One edge may repeat for ever, as on a regular grid. Or the edges are listed, and reach at least to
/// the end of the axis.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct GridAxis {
    length: u64,
    repeats: bool,
    /// A repeating edge is one run that covers the length, so every lookup has one form.
    runs: Arc<[Placed]>,
}

impl GridAxis {
    /// An axis on which one edge repeats.
    ///
    /// # Errors
    /// If the edge is 0, or a number passes [`MAX_LENGTH`].
    pub fn uniform(length: u64, edge: u64) -> Result<Self> {
        check_edge(edge)?;
        check_length(length.into())?;
        let run = Run::new(edge, length.div_ceil(edge));
        Ok(Self { length, repeats: true, runs: Arc::new([Placed { run, index: 0, start: 0 }]) })
    }

    /// An axis with listed edges. They may overhang its end by any number of chunks.
    ///
    /// # Errors
    /// If an edge or a count is 0, or the edges fall short of `length`.
    pub fn listed(length: u64, runs: impl IntoIterator<Item = Run>) -> Result<Self> {
        let (mut placed, mut index, mut start) = (Vec::<Placed>::new(), 0, 0);
        for run in runs {
            check_edge(run.edge)?;
            if run.count == 0 {
                return Err(invalid!("the chunk edge {} has a count of 0; counts start at 1", run.edge));
            }
            let end = check_length(u128::from(start) + u128::from(run.edge) * u128::from(run.count))?;
            match placed.last_mut() {
                Some(last) if last.run.edge == run.edge => last.run.count += run.count,
                _ => placed.push(Placed { run, index, start }),
            }
            (index, start) = (index + run.count, end);
        }
        if start < length {
            return Err(invalid!(
                "the chunk edges add up to {start}, short of the axis length {length}; list {} more elements",
                length - start
            ));
        }
        Ok(Self { length, repeats: false, runs: placed.into() })
    }

    /// An axis with these edges, as long as their sum.
    ///
    /// # Errors
    /// If an edge is 0.
    pub fn from_edges(edges: &[u64]) -> Result<Self> {
        let length = check_length(edges.iter().map(|&edge| u128::from(edge)).sum())?;
        Self::listed(length, edges.iter().map(|&edge| Run::new(edge, 1)))
    }

    /// Elements on the axis.
    pub fn length(&self) -> u64 {
        self.length
    }

    /// The edge that repeats, or `None` if the edges are listed.
    pub fn uniform_edge(&self) -> Option<u64> {
        self.repeats.then(|| self.runs[0].run.edge)
    }

    /// Chunks that hold at least one element.
    pub fn chunk_count(&self) -> u64 {
        self.length.checked_sub(1).and_then(|last| self.chunk_of(last)).map_or(0, |index| index + 1)
    }

    /// The chunk that holds an element, or `None` past the end.
    pub fn chunk_of(&self, element: u64) -> Option<u64> {
        (element < self.length).then(|| {
            let placed = self.placed_at(element);
            placed.index + (element - placed.start) / placed.run.edge
        })
    }

    /// The chunks that hold any of these elements.
    pub fn chunks_in(&self, elements: Range<u64>) -> Range<u64> {
        let end = elements.end.min(self.length);
        match (self.chunk_of(elements.start), self.chunk_of(end.wrapping_sub(1))) {
            (Some(first), Some(last)) if elements.start < end => first..last + 1,
            _ => 0..0,
        }
    }

    /// The elements that a chunk is stored with, overhang included. `None` if it isn't declared.
    pub fn declared_span(&self, chunk: u64) -> Option<Range<u64>> {
        let placed = &self.runs[self.runs.partition_point(|placed| placed.index <= chunk).checked_sub(1)?];
        (chunk - placed.index < placed.run.count).then(|| {
            let start = placed.start + (chunk - placed.index) * placed.run.edge;
            start..start + placed.run.edge
        })
    }

    /// The elements of the axis in a chunk. `None` if it holds none.
    pub fn span(&self, chunk: u64) -> Option<Range<u64>> {
        let span = self.declared_span(chunk).filter(|span| span.start < self.length)?;
        Some(span.start..span.end.min(self.length))
    }

    /// The edges as declared: unclipped, and with any listed chunks that lie past the end.
    pub fn declared_sizes(&self) -> Vec<Run> {
        self.runs.iter().map(|placed| placed.run).filter(|run| run.count > 0).collect()
    }

    /// The edges clipped to the axis, so that they add up to its length.
    pub fn sizes(&self) -> Vec<Run> {
        self.sizes_in(0..self.length)
    }

    /// The lengths of the pieces into which the chunks cut a range of elements.
    pub fn sizes_in(&self, elements: Range<u64>) -> Vec<Run> {
        let mut sizes: Vec<Run> = Vec::new();
        let first = self.runs.partition_point(|placed| placed.start <= elements.start).saturating_sub(1);
        let limit = elements.end.min(self.length);
        for &Placed { run, start, .. } in self.runs[first..].iter().take_while(|placed| placed.start < limit)
        {
            let from = start.max(elements.start);
            let len = (start + run.edge * run.count).min(limit).saturating_sub(from);
            let head = ((run.edge - (from - start) % run.edge) % run.edge).min(len);
            let (whole, tail) = ((len - head) / run.edge, (len - head) % run.edge);
            for piece in [Run::new(head, 1), Run::new(run.edge, whole), Run::new(tail, 1)] {
                piece.push_onto(&mut sizes);
            }
        }
        sizes
    }

    /// Where chunks begin and end: 0, each cut, and the length. Lazy, as there may be very many.
    pub fn boundaries(&self) -> impl Iterator<Item = u64> + '_ {
        [0].into_iter().chain((0..).map_while(|chunk| Some(self.span(chunk)?.end)))
    }

    /// The longest declared edge of a chunk in use; the first edge, on an empty axis.
    pub fn max_edge(&self) -> u64 {
        let in_use = self.runs.iter().filter(|placed| placed.start < self.length.max(1));
        in_use.map(|placed| placed.run.edge).max().unwrap_or(1)
    }

    /// The same edges on another length. Listed edges that fall short gain one edge for the whole gap, as
    /// in zarr-python, rounded up to a multiple of `multiple`.
    pub(crate) fn resized(&self, length: u64, multiple: u64) -> Result<Self> {
        if let Some(edge) = self.uniform_edge() {
            return Self::uniform(length, edge);
        }
        check_length(length.into())?;
        let covered = self.runs.last().map_or(0, |last| last.start + last.run.edge * last.run.count);
        let gap = (length > covered).then(|| Run::new((length - covered).next_multiple_of(multiple), 1));
        Self::listed(length, self.declared_sizes().into_iter().chain(gap))
    }

    /// The run that holds an element of the axis, with the element at which it starts.
    pub(crate) fn run_at(&self, element: u64) -> (u64, Run) {
        let placed = self.placed_at(element);
        (placed.start, placed.run)
    }

    fn placed_at(&self, element: u64) -> &Placed {
        &self.runs[self.runs.partition_point(|placed| placed.start <= element) - 1]
    }

    pub(crate) fn edges(&self) -> impl Iterator<Item = u64> + '_ {
        self.runs.iter().map(|placed| placed.run.edge)
    }
}

fn check_edge(edge: u64) -> Result<u64> {
    match edge {
        0 => Err(invalid!("a chunk edge is 0; every edge must be at least 1, also on an empty axis")),
        _ => check_length(edge.into()),
    }
}

fn check_length(length: u128) -> Result<u64> {
    let fitting = u64::try_from(length).ok().filter(|&length| length <= MAX_LENGTH);
    fitting.ok_or_else(|| {
        Error::Limit(format!("a length of {length} elements passes the limit of {MAX_LENGTH}"))
    })
}
