//! The elements picked along one axis, and how chunks divide them.

use std::ops::Range;

/// Evenly spaced elements that go to neighbouring places in the values.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stretch {
    /// The lowest element.
    pub(crate) first: u64,
    pub(crate) step: u64,
    /// At least 1.
    pub(crate) len: u64,
    /// Where the lowest element goes.
    pub(crate) place: u64,
    /// Whether higher elements go to lower places.
    pub(crate) reversed: bool,
}

impl Stretch {
    fn last(&self) -> u64 {
        self.first + (self.len - 1) * self.step
    }

    /// How many of its elements lie below `element`.
    fn count_below(&self, element: u64) -> u64 {
        element.saturating_sub(self.first).div_ceil(self.step).min(self.len)
    }

    /// Where its `nth` element goes.
    pub(crate) fn place_of(&self, nth: u64) -> u64 {
        if self.reversed { self.place - nth } else { self.place + nth }
    }

    /// Whether it is a plain range.
    pub(crate) fn is_run(&self) -> bool {
        self.len == 1 || (self.step == 1 && !self.reversed)
    }
}

/// Stretches in order of element. A repeated element keeps the order of its places, so the last value wins.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Picks {
    stretches: Vec<Stretch>,
    len: u64,
}

impl Picks {
    /// Every `step`th element of `range`, from its high end if the step is negative.
    pub(crate) fn stepped(range: Range<u64>, step: i64) -> Self {
        let (reversed, step) = (step < 0, step.unsigned_abs());
        let len = range.end.saturating_sub(range.start).div_ceil(step);
        let stretch = len.checked_sub(1).map(|gaps| match reversed {
            true => Stretch { first: range.end - 1 - gaps * step, step, len, place: gaps, reversed },
            false => Stretch { first: range.start, step, len, place: 0, reversed },
        });
        Self { stretches: stretch.into_iter().collect(), len }
    }

    pub(crate) fn listed(elements: impl Iterator<Item = u64>) -> Self {
        let mut sorted: Vec<(u64, u64)> = elements.zip(0..).collect();
        sorted.sort_unstable();
        let mut stretches: Vec<Stretch> = Vec::new();
        for &(first, place) in &sorted {
            match stretches.last_mut() {
                Some(run) if (run.first + run.len, run.place + run.len) == (first, place) => run.len += 1,
                _ => stretches.push(Stretch { first, step: 1, len: 1, place, reversed: false }),
            }
        }
        Self { stretches, len: sorted.len() as u64 }
    }

    /// The number of places.
    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    /// The element at each place.
    pub(crate) fn indices(&self) -> Vec<u64> {
        let mut indices = vec![0; self.len as usize];
        for stretch in &self.stretches {
            for nth in 0..stretch.len {
                indices[stretch.place_of(nth) as usize] = stretch.first + nth * stretch.step;
            }
        }
        indices
    }

    /// The elements, if they are a plain range.
    pub(crate) fn as_range(&self) -> Option<Range<u64>> {
        match self.stretches[..] {
            [] => Some(0..0),
            [only] if only.is_run() => Some(only.first..only.first + only.len),
            _ => None,
        }
    }

    fn reaching(&self, element: u64) -> &[Stretch] {
        &self.stretches[self.stretches.partition_point(|stretch| stretch.last() < element)..]
    }

    /// The first picked element at or after `from`.
    pub(crate) fn first_at(&self, from: u64) -> Option<u64> {
        self.reaching(from).first().map(|stretch| stretch.first + stretch.count_below(from) * stretch.step)
    }

    /// The picked elements of `span`, counted from its start.
    pub(crate) fn within(&self, span: Range<u64>) -> impl Iterator<Item = Stretch> {
        let overlapping =
            self.reaching(span.start).iter().take_while(move |stretch| stretch.first < span.end);
        overlapping.filter_map(move |stretch| {
            let (skipped, end) = (stretch.count_below(span.start), stretch.count_below(span.end));
            (skipped < end).then(|| Stretch {
                first: stretch.first + skipped * stretch.step - span.start,
                len: end - skipped,
                place: stretch.place_of(skipped),
                ..*stretch
            })
        })
    }

    /// The smallest part of `span` that holds all its picked elements.
    pub(crate) fn bounds(&self, span: Range<u64>) -> Range<u64> {
        let ends = self.within(span.clone()).map(|s| span.start + s.first..span.start + s.last() + 1);
        ends.reduce(|all, next| all.start..next.end).unwrap_or(0..0)
    }

    /// Whether every element of `span` is picked.
    pub(crate) fn covers(&self, span: Range<u64>) -> bool {
        let reached = self.within(span.clone()).try_fold(0, |reached, stretch| {
            (stretch.first <= reached && (stretch.step == 1 || stretch.len == 1)).then(|| stretch.last() + 1)
        });
        reached == Some(span.end - span.start)
    }

    /// The picks that go to `places`, with those counted from 0.
    pub(crate) fn at_places(&self, places: Range<u64>) -> Self {
        let cut = |stretch: &Stretch| {
            let ends = [stretch.place, stretch.place_of(stretch.len - 1)];
            let low = places.start.max(ends[0].min(ends[1]));
            let high = places.end.min(ends[0].max(ends[1]) + 1);
            (low < high).then(|| {
                let place = if stretch.reversed { high - 1 } else { low };
                let first = stretch.first + place.abs_diff(stretch.place) * stretch.step;
                Stretch { first, len: high - low, place: place - places.start, ..*stretch }
            })
        };
        Self { stretches: self.stretches.iter().filter_map(cut).collect(), len: places.end - places.start }
    }
}
