//! One axis, cut into pieces of whole chunks.

use std::ops::Range;

use zarr_meta::{GridAxis, Run};

/// A window on a grid axis, in pieces of `step` chunks. Elements and pieces count from the window's start.
#[derive(Debug, Clone)]
pub(crate) struct AxisPartition {
    axis: GridAxis,
    window: Range<u64>,
    chunks: Range<u64>,
    step: u64,
    max_chunk: u64,
}

impl AxisPartition {
    pub(crate) fn new(axis: &GridAxis, window: Range<u64>) -> Self {
        let chunks = axis.chunks_in(window.clone());
        Self { axis: axis.clone(), window, chunks, step: 1, max_chunk: axis.max_edge() }
    }

    pub(crate) fn whole(axis: &GridAxis) -> Self {
        Self::new(axis, 0..axis.length())
    }

    /// The same axis, with `pieces` of these pieces as one.
    pub(crate) fn grouped(&self, pieces: u64) -> Self {
        Self { step: self.step.saturating_mul(pieces), ..self.clone() }
    }

    /// The same elements, in pieces of `edge`.
    pub(crate) fn in_steps_of(&self, edge: u64) -> Self {
        let axis = GridAxis::uniform(self.length(), edge.clamp(1, self.length().max(1)));
        Self::whole(&axis.expect("an edge within the length of an axis is valid"))
    }

    pub(crate) fn length(&self) -> u64 {
        self.window.end - self.window.start
    }

    pub(crate) fn count(&self) -> u64 {
        (self.chunks.end - self.chunks.start).div_ceil(self.step)
    }

    pub(crate) fn is_uniform(&self) -> bool {
        self.axis.uniform_edge().is_some()
    }

    /// The longest declared edge of a piece.
    pub(crate) fn max_edge(&self) -> u64 {
        self.max_chunk.saturating_mul(self.step.min(self.chunks.end - self.chunks.start).max(1))
    }

    /// The longest that a piece is within the window.
    pub(crate) fn max_span(&self) -> u64 {
        self.max_edge().min(self.length())
    }

    /// The piece that holds an element; the last, past the end.
    pub(crate) fn locate(&self, element: u64) -> u64 {
        let chunk = self.axis.chunk_of(self.window.start + element.min(self.length().saturating_sub(1)));
        chunk.map_or(0, |chunk| (chunk - self.chunks.start) / self.step)
    }

    /// The pieces that overlap some elements.
    pub(crate) fn covering(&self, elements: &Range<u64>) -> Range<u64> {
        self.locate(elements.start)..self.locate(elements.end - 1) + 1
    }

    /// The element at which a piece starts; the length, past the last.
    pub(crate) fn start(&self, piece: u64) -> u64 {
        let chunk = self.chunks.start.saturating_add(piece.saturating_mul(self.step));
        let start = self.axis.declared_span(chunk).map_or(u64::MAX, |span| span.start);
        start.clamp(self.window.start, self.window.end) - self.window.start
    }

    /// The elements of some pieces.
    pub(crate) fn span(&self, pieces: &Range<u64>) -> Range<u64> {
        self.start(pieces.start)..self.start(pieces.end)
    }

    /// The chunks of some pieces, by their indices in the whole grid.
    pub(crate) fn chunks(&self, pieces: &Range<u64>) -> Range<u64> {
        let chunk = |piece: u64| self.chunks.start.saturating_add(piece.saturating_mul(self.step));
        chunk(pieces.start)..chunk(pieces.end).min(self.chunks.end)
    }

    /// Whether the window ends inside this piece, and the axis goes on.
    pub(crate) fn cuts_short(&self, piece: u64) -> bool {
        let last = self.chunks(&(piece..piece + 1)).end - 1;
        self.axis.span(last).is_some_and(|span| span.end > self.window.end)
    }

    /// The lengths of the pieces. Listed edges that are grouped have no short form, and are walked.
    pub(crate) fn runs(&self) -> Vec<Run> {
        let piece = |index, count| Run::new(self.start(index + 1) - self.start(index), count);
        match self.count() {
            _ if self.step == 1 => self.axis.sizes_in(self.window.clone()),
            count if count > 2 && self.is_uniform() => {
                vec![piece(0, 1), piece(1, count - 2), piece(count - 1, 1)]
            }
            count => (0..count).map(|index| piece(index, 1)).collect(),
        }
    }

    /// How many of these pieces lie between one boundary that `other` shares and the next.
    pub(crate) fn shared_with(&self, other: &Self) -> Vec<Run> {
        let (ours, theirs) = (self.runs(), other.runs());
        let (mut segments, mut last_shared) = (Vec::<Run>::new(), 0);
        let (mut a, mut b, mut a_start, mut b_start, mut a_index) = (0, 0, 0, 0, 0);
        while let (Some(&run_a), Some(&run_b)) = (ours.get(a), theirs.get(b)) {
            let (a_end, b_end) = (a_start + run_a.edge * run_a.count, b_start + run_b.edge * run_b.count);
            let (after, until) = (a_start.max(b_start), a_end.min(b_end));
            if let Some((first, period)) = meeting((a_start, run_a.edge), (b_start, run_b.edge), after)
                && first <= until.into()
            {
                let index = a_index + (first as u64 - a_start) / run_a.edge;
                let more = ((u128::from(until) - first) / period) as u64;
                let period = (period / u128::from(run_a.edge)) as u64;
                for run in [Run::new(index - last_shared, 1), Run::new(period, more)] {
                    match segments.last_mut() {
                        _ if run.count == 0 => {}
                        Some(last) if last.edge == run.edge => last.count += run.count,
                        _ => segments.push(run),
                    }
                }
                last_shared = index + period * more;
            }
            if a_end == until {
                (a, a_start, a_index) = (a + 1, a_end, a_index + run_a.count);
            }
            if b_end == until {
                (b, b_start) = (b + 1, b_end);
            }
        }
        segments
    }

    /// The number of pairs of pieces, one from each partition, that overlap.
    pub(crate) fn overlaps(&self, other: &Self) -> u64 {
        let shared: u64 = self.shared_with(other).iter().map(|run| run.count).sum();
        self.count() - shared + other.count()
    }

    /// The most of these pieces that one piece of `other` can overlap, or a little more.
    pub(crate) fn most_under(&self, other: &Self) -> u64 {
        let span = other.max_edge();
        let most = match (self.axis.uniform_edge(), other.axis.uniform_edge()) {
            (Some(edge), theirs) => {
                let edge = edge.saturating_mul(self.step);
                // The other's pieces start only at multiples of this.
                let grain = theirs.map_or(1, |theirs| gcd(gcd(theirs, edge), other.window.start));
                (span - grain).div_ceil(edge) + 1
            }
            (None, _) => {
                let (mut runs, mut room, mut most) = (self.runs(), span.saturating_sub(2), 2);
                runs.sort_unstable_by_key(|run| run.edge);
                for run in runs {
                    let fitting = run.count.min(room / run.edge);
                    (room, most) = (room - fitting * run.edge, most + fitting);
                }
                most
            }
        };
        most.min(span).min(self.count())
    }

    /// Whether a whole axis has the very chunks that this window has, the overhang of the last included.
    pub(crate) fn has_chunks_of(&self, whole: &Self) -> bool {
        let declared = |partition: &Self, chunk| partition.axis.declared_span(chunk).unwrap_or_default();
        let overhang =
            |partition: &Self| declared(partition, partition.chunks.end - 1).end - partition.window.end;
        self.count() > 0
            && self.runs() == whole.runs()
            && declared(self, self.chunks.start).start == self.window.start
            && overhang(self) == overhang(whole)
    }

    /// How many of a finer partition's pieces divide each of these pieces, as declared.
    pub(crate) fn common_divisor(&self, finer: &Self) -> u64 {
        let edges = self.axis.declared_sizes().into_iter().fold(0, |all, run| gcd(all, run.edge));
        (edges / finer.max_chunk.saturating_mul(finer.step)).max(1)
    }
}

pub(crate) fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// The first place past `after` that two progressions of (start, step) share, and the period of the rest.
fn meeting((a, a_step): (u64, u64), (b, b_step): (u64, u64), after: u64) -> Option<(u128, u128)> {
    // Extended Euclid: `a_step * inverse` equals `divisor` modulo `b_step`.
    let ((mut divisor, mut inverse), mut next) = ((i128::from(a_step), 1), (i128::from(b_step), 0));
    while next.0 != 0 {
        let quotient = divisor / next.0;
        ((divisor, inverse), next) = (next, (divisor - quotient * next.0, inverse - quotient * next.1));
    }
    let (gap, cycle) = (i128::from(b) - i128::from(a), i128::from(b_step) / divisor);
    if gap % divisor != 0 {
        return None;
    }
    let period = cycle * i128::from(a_step);
    let shared = i128::from(a) + (gap / divisor * inverse).rem_euclid(cycle) * i128::from(a_step);
    let next = i128::from(after) + 1;
    Some(((next + (shared - next).rem_euclid(period)) as u128, period as u128))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random_partition(rng: &mut fastrand::Rng, length: u64, offset: u64) -> AxisPartition {
        let total = offset + length + rng.u64(0..3) * offset;
        let runs = std::iter::repeat_with(|| Run::new(rng.u64(1..9), rng.u64(1..6))).take(total as usize);
        let runs: Vec<_> = runs.collect();
        let axis = match rng.bool() {
            true => GridAxis::uniform(total, rng.u64(1..14)),
            false => GridAxis::listed(total, runs),
        };
        AxisPartition::new(&axis.unwrap(), offset..offset + length).grouped(rng.u64(1..4))
    }

    #[test]
    fn arithmetic_agrees_with_walking_every_piece() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let (length, offset) = (rng.u64(1..90), rng.u64(0..20));
            let (ours, theirs) =
                (random_partition(&mut rng, length, 0), random_partition(&mut rng, length, offset));
            let under: Vec<_> =
                (0..theirs.count()).map(|i| ours.covering(&theirs.span(&(i..i + 1)))).collect();
            let sizes = under.iter().map(|pieces| pieces.end - pieces.start);
            assert_eq!(ours.overlaps(&theirs), sizes.clone().sum::<u64>());
            assert!(ours.most_under(&theirs) >= sizes.max().unwrap(), "{ours:?} {theirs:?}");

            let is_shared = |&i: &u64| (1..=theirs.count()).any(|j| theirs.start(j) == ours.start(i));
            let walked: Vec<_> = (1..=ours.count()).filter(is_shared).collect();
            let edges =
                ours.shared_with(&theirs).into_iter().flat_map(|run| vec![run.edge; run.count as usize]);
            let summed: Vec<_> =
                edges.scan(0, |sum, edge| Some(std::mem::replace(sum, *sum + edge) + edge)).collect();
            assert_eq!(summed, walked);
        }
    }
}
