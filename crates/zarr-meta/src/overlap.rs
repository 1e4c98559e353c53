//! Where two ways of cutting one axis agree. The work follows the number of runs, never of chunks.

use std::ops::Range;

use crate::{GridAxis, Run};

/// The cuts of one run: `start`, and every `edge` elements from there.
#[derive(Clone, Copy)]
struct Comb {
    start: u64,
    edge: u64,
}

impl Comb {
    fn has(self, at: u64) -> bool {
        (at - self.start).is_multiple_of(self.edge)
    }

    /// The first cut that is not before `at`.
    fn next(self, at: u64) -> u64 {
        self.start + (at - self.start).next_multiple_of(self.edge)
    }
}

impl GridAxis {
    /// The lengths of the pieces between the cuts that both axes have: the smallest blocks that hold whole
    /// chunks of each. For two repeating edges that is their least common multiple. The shorter axis ends
    /// the last piece.
    pub fn common_sizes(&self, other: &Self) -> Vec<Run> {
        let (mut sizes, mut last) = (Vec::new(), 0);
        for (stretch, ours, theirs) in stretches(self, other) {
            if let Some((first, step)) = shared_cuts(&stretch, ours, theirs) {
                let more = (stretch.end - 1 - first) / step;
                Run::new(first - last, 1).push_onto(&mut sizes);
                Run::new(step, more).push_onto(&mut sizes);
                last = first + more * step;
            }
        }
        Run::new(self.length().min(other.length()) - last, 1).push_onto(&mut sizes);
        sizes
    }

    /// This axis's cuts that fall inside a chunk of `other`, in order.
    pub(crate) fn cuts_inside(&self, other: &Self) -> impl Iterator<Item = u64> + use<> {
        stretches(self, other).into_iter().flat_map(|(stretch, ours, theirs)| {
            let first = ours.next(stretch.start);
            // Unless all are shared, at most every second one is, so the filter never runs for long.
            let all_shared = ours.edge.is_multiple_of(theirs.edge) && theirs.has(first);
            let cuts = std::iter::successors(Some(first), move |at| at.checked_add(ours.edge));
            cuts.take_while(move |&at| !all_shared && at < stretch.end).filter(move |&at| !theirs.has(at))
        })
    }
}

/// The stretches of elements over which neither axis changes its edge.
fn stretches(a: &GridAxis, b: &GridAxis) -> Vec<(Range<u64>, Comb, Comb)> {
    let (mut all, mut at, length) = (Vec::new(), 0, a.length().min(b.length()));
    while at < length {
        let [(ours, our_end), (theirs, their_end)] = [a, b].map(|axis| {
            let (start, run) = axis.run_at(at);
            (Comb { start, edge: run.edge }, start + run.edge * run.count)
        });
        let end = our_end.min(their_end).min(length);
        all.push((at..end, ours, theirs));
        at = end;
    }
    all
}

/// The first cut of both combs in a stretch, and the distance to each further one, by the Chinese remainder
/// theorem. Every number is below 2⁶⁴ and every edge below 2⁶³, so the products fit.
fn shared_cuts(stretch: &Range<u64>, ours: Comb, theirs: Comb) -> Option<(u64, u64)> {
    let (from, edge) = (i128::from(ours.next(stretch.start)), i128::from(ours.edge));
    let (mut gcd, mut rest, mut inverse, mut next) = (edge, i128::from(theirs.edge), 1, 0);
    while rest != 0 {
        (gcd, rest, inverse, next) = (rest, gcd % rest, next, inverse - gcd / rest * next);
    }
    let (gap, period) = (i128::from(theirs.start) - from, i128::from(theirs.edge) / gcd);
    let first = from + (gap / gcd % period * inverse).rem_euclid(period) * edge;
    let first = u64::try_from(first).ok().filter(|&first| gap % gcd == 0 && first < stretch.end)?;
    Some((first, u64::try_from(period * edge).unwrap_or(u64::MAX)))
}
