//! Putting files in the order of their coordinate, and finding overlaps and gaps.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use zarr_dataset::Value;
use zarr_dataset::fit::{Break, find_break};
use zarr_meta::{Region, text};

use super::attributes::quoted_units;
use super::conversion::Meaning;
use super::opened::Opened;
use super::request::OverlapRule;
use crate::{Error, Result};

/// The steps on each side of a border that tell whether the axis is regular there.
const NEARBY_STEPS: usize = 12;
/// Gaps that get a warning each.
const NAMED_GAPS: usize = 3;

/// A file's coordinate along the join. It is kept as it is stored, which takes a tenth of the memory.
pub(super) struct Labels {
    place: String,
    path: String,
    stored: Vec<u8>,
    meaning: Arc<Meaning>,
    /// The steps with the least and the greatest label.
    extremes: [u64; 2],
    /// Whether a label repeats, or the labels change direction.
    is_disordered: bool,
}

/// Some steps of a file, which follow one another in the join.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Segment {
    /// The file's number among those that were named.
    pub(super) file: usize,
    pub(super) steps: Range<u64>,
}

impl Labels {
    pub(super) fn read(file: &Opened, path: &str, meaning: Arc<Meaning>) -> Result<Self> {
        let (variable, mut stored) = (&file.variables[path], Vec::new());
        variable.read(&Region::whole(variable.metadata.shape()), &mut stored, &mut Vec::new())?;
        let unusable = |why: String| {
            Error::Invalid(format!(
                "{}: the files can't be ordered by {path:?}: {why}; mend that file, or leave it out",
                file.place
            ))
        };
        let values = meaning.encoding.decode_all(&stored).map_err(|cause| unusable(cause.to_string()))?;
        if let Some(step) = values.iter().position(|value| *value == Value::Missing) {
            return Err(unusable(format!("its step {step} is missing")));
        }
        let order = |a: &usize, b: &usize| values[*a].compare(&values[*b]).unwrap_or(Ordering::Equal);
        let extremes = [(0..values.len()).min_by(order), (0..values.len()).max_by(order)];
        let is_disordered = matches!(find_break(&values, 0), Some(Break::Disorder(_)));
        let extremes = extremes.map(|step| step.unwrap_or(0) as u64);
        Ok(Self {
            place: file.place.clone(),
            path: path.to_owned(),
            stored,
            meaning,
            extremes,
            is_disordered,
        })
    }

    /// The stored elements of some steps, if these are the labels of the variable at `path`.
    pub(super) fn stored(&self, path: &str, steps: &Range<u64>) -> Option<&[u8]> {
        let position = |step: u64| step as usize * self.item_size();
        (path == self.path).then(|| &self.stored[position(steps.start)..position(steps.end)])
    }

    fn item_size(&self) -> usize {
        self.meaning.encoding.data_type().size().unwrap_or(1)
    }

    fn len(&self) -> u64 {
        (self.stored.len() / self.item_size()) as u64
    }

    /// Whether the two count the same thing. Both have steps.
    fn is_comparable(&self, other: &Self) -> bool {
        let difference = self.meaning.encoding.difference(&other.meaning.encoding);
        let is_converted = matches!(self.get(0), Value::Time(_) | Value::Duration(_));
        (is_converted || !matches!(difference, Some("units" | "calendar")))
            && other.extremes.iter().all(|&step| self.get(0).compare(&other.get(step)).is_some())
    }

    /// Every label was decoded once when it was read.
    fn get(&self, step: u64) -> Value {
        let item = &self.stored[step as usize * self.item_size()..][..self.item_size()];
        self.meaning.encoding.decode(item).unwrap_or(Value::Missing)
    }
}

/// Orders the files that have steps. `labels` has an entry for each file.
pub(super) struct Order<'a> {
    labels: &'a [&'a Labels],
    dimension: &'a str,
    is_descending: bool,
}

impl<'a> Order<'a> {
    pub(super) fn new(labels: &'a [&'a Labels], dimension: &'a str) -> Result<Self> {
        let long = || labels.iter().filter(|file| file.len() > 1 && !file.is_disordered);
        let descends = |file: &Labels| file.extremes[0] > file.extremes[1];
        let is_descending = long().next().is_some_and(|file| descends(file));
        if let (Some(first), Some(other)) =
            (long().next(), long().find(|file| descends(file) != is_descending))
        {
            return Err(Error::Invalid(format!(
                "{dimension:?} runs in opposite directions in {} and {}; reverse it in one of them",
                first.place, other.place
            )));
        }
        let mut filled = labels.iter().filter(|file| file.len() > 0);
        if let Some(first) = filled.next()
            && let Some(other) = filled.find(|file| !first.is_comparable(file))
        {
            let encodings = [first, other].map(|file| &file.meaning.encoding);
            let cause = encodings.iter().find_map(|encoding| encoding.check().err());
            let cause = cause.map(|cause| format!(" ({cause})")).unwrap_or_default();
            let [ours, theirs] = encodings.map(quoted_units);
            return Err(Error::Invalid(format!(
                "{dimension:?} has {ours} in {} and {theirs} in {}, which can't be converted{cause}; give the files \
                 the same units and calendar",
                first.place, other.place
            )));
        }
        Ok(Self { labels, dimension, is_descending })
    }

    fn compare(&self, a: &Value, b: &Value) -> Ordering {
        let order = a.compare(b).unwrap_or(Ordering::Equal);
        if self.is_descending { order.reverse() } else { order }
    }

    /// The steps of the join. Gaps are added to `warnings`.
    pub(super) fn segments(
        &self,
        overlap: Option<OverlapRule>,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Segment>> {
        let span = |file: usize| {
            let [least, greatest] = self.labels[file].extremes.map(|step| self.labels[file].get(step));
            if self.is_descending { (file, greatest, least) } else { (file, least, greatest) }
        };
        let mut spans: Vec<_> =
            (0..self.labels.len()).filter(|&file| self.labels[file].len() > 0).map(span).collect();
        spans.sort_by(|a, b| self.compare(&a.1, &b.1));

        let clash = spans.windows(2).find(|pair| self.compare(&pair[0].2, &pair[1].1).is_ge());
        let disordered = self.labels.iter().find(|file| file.is_disordered);
        let files = spans.iter().map(|span| span.0);
        let segments = match (overlap, clash) {
            (Some(overlap), _) if clash.is_some() || disordered.is_some() => self.merged(files, overlap),
            (_, Some([(first, _, end), (second, start, _)])) => {
                let (first, second) = (&self.labels[*first].place, &self.labels[*second].place);
                return Err(Error::Invalid(format!(
                    "{first} and {second} overlap along {:?}: the first goes on to {end}, and the second starts at \
                     {start}; leave one out, or pick with --overlap first or --overlap last",
                    self.dimension
                )));
            }
            _ => {
                warnings.extend(disordered.map(|file| {
                    format!(
                        "{}: its own steps along {:?} repeat or are out of order, and are kept so; --overlap first \
                         sorts them and keeps one of each",
                        file.place, self.dimension
                    )
                }));
                files.map(|file| Segment { file, steps: 0..self.labels[file].len() }).collect()
            }
        };
        self.find_gaps(&segments, warnings);
        Ok(segments)
    }

    /// Every label once, in order.
    fn merged(&self, files: impl Iterator<Item = usize>, overlap: OverlapRule) -> Vec<Segment> {
        let steps_of = |file: usize| {
            (0..self.labels[file].len()).map(move |step| (self.labels[file].get(step), file, step))
        };
        let mut steps: Vec<_> = files.flat_map(steps_of).collect();
        steps.sort_by(|a, b| self.compare(&a.0, &b.0));
        let mut segments: Vec<Segment> = Vec::new();
        for same in steps.chunk_by(|a, b| self.compare(&a.0, &b.0).is_eq()) {
            let (_, file, step) = same[if overlap == OverlapRule::First { 0 } else { same.len() - 1 }];
            match segments.last_mut() {
                Some(last) if last.file == file && last.steps.end == step => last.steps.end += 1,
                _ => segments.push(Segment { file, steps: step..step + 1 }),
            }
        }
        segments
    }

    /// Looks at each border between files. The steps before it or those after it may show that the axis is regular.
    fn find_gaps(&self, segments: &[Segment], warnings: &mut Vec<String>) {
        let labels_of = |segment: &Segment| {
            let file = self.labels[segment.file];
            segment.steps.clone().map(move |step| file.get(step))
        };
        let mut gaps = 0;
        for border in 1..segments.len() {
            let before: Vec<_> =
                segments[..border].iter().rev().flat_map(|s| labels_of(s).rev()).take(NEARBY_STEPS).collect();
            let after: Vec<_> = segments[border..].iter().flat_map(labels_of).take(NEARBY_STEPS).collect();
            let is_gap = |known: &[Value], next: &Value| {
                let labels: Vec<_> = known.iter().rev().chain([next]).cloned().collect();
                matches!(find_break(&labels, known.len()), Some(Break::Gap(_)))
            };
            if is_gap(&before, &after[0]) || is_gap(&after, &before[0]) {
                gaps += 1;
                if gaps <= NAMED_GAPS {
                    let [first, second] =
                        [border - 1, border].map(|nth| &self.labels[segments[nth].file].place);
                    warnings.push(format!(
                        "there is a gap in {:?} between {} in {first} and {} in {second}; check whether a file is missing",
                        self.dimension, before[0], after[0]
                    ));
                }
            }
        }
        if gaps > NAMED_GAPS {
            warnings.push(format!(
                "{:?} has {}",
                self.dimension,
                text::plural((gaps - NAMED_GAPS) as u64, "more gap")
            ));
        }
    }
}
