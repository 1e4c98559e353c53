//! Where the source's steps belong in the target, by their labels.

use std::cmp::Ordering;
use std::ops::Range;

use zarr_dataset::fit::Contents;
use zarr_dataset::{Encoding, Role, Value};

use super::contents::Side;
use crate::{Error, Result};

/// The stored labels that show the direction of an axis and its usual step.
pub(super) const RECENT_STEPS: u64 = 9;
/// Labels held at a time, where all must be searched.
const BLOCK: u64 = 1 << 16;

/// The coordinate that labels a dimension: its index, or else its one coordinate of times.
pub(super) fn coordinate<'a>(stored: &'a Side, dimension: &str) -> Option<&'a str> {
    let dataset = stored.dataset();
    let along = dataset.arrays().filter(|(_, array)| array.dimension_names() == [Some(dimension)]);
    let rank = |path: &str| match dataset.role(path) {
        Role::Index => Some(0),
        Role::Auxiliary if dataset.encoding(path)?.is_time() => Some(1),
        _ => None,
    };
    let ranked = along.filter_map(|(path, _)| Some((rank(path)?, path.matches('/').count(), path)));
    ranked.min().map(|(.., path)| path)
}

/// The order in which each label follows the one before, if they are numbers or times that keep to one.
fn direction(labels: &[Value]) -> Option<Ordering> {
    let order = |pair: &[Value]| pair[1].compare(&pair[0]).filter(|&order| order != Ordering::Equal);
    let mut orders = labels.windows(2).map(order);
    // Names are in order only by chance.
    let first = orders.next()?.filter(|_| !matches!(labels[0], Value::Text(_) | Value::Bytes(_)))?;
    orders.all(|order| order == Some(first)).then_some(first)
}

fn is_same(a: &Value, b: &Value) -> bool {
    a.compare(b) == Some(Ordering::Equal)
}

/// The target's coordinate.
struct Labels<'a> {
    side: &'a Side,
    path: &'a str,
    encoding: Encoding,
}

impl Labels<'_> {
    fn read(&self, steps: Range<u64>) -> Result<Vec<Value>> {
        self.side.labels(self.path, steps, &self.encoding)
    }

    /// Finds a label by halving, among steps whose labels run in one direction.
    fn search(&self, label: &Value, mut steps: Range<u64>, direction: Ordering) -> Result<Option<u64>> {
        while !steps.is_empty() {
            let middle = steps.start + (steps.end - steps.start) / 2;
            match label.compare(&self.read(middle..middle + 1)?[0]) {
                Some(Ordering::Equal) => return Ok(Some(middle)),
                Some(order) if order == direction => steps.start = middle + 1,
                Some(_) => steps.end = middle,
                None => return self.scan(label, steps),
            }
        }
        Ok(None)
    }

    fn scan(&self, label: &Value, mut steps: Range<u64>) -> Result<Option<u64>> {
        while !steps.is_empty() {
            let start = steps.end.saturating_sub(BLOCK).max(steps.start);
            if let Some(at) = self.read(start..steps.end)?.iter().rposition(|other| is_same(label, other)) {
                return Ok(Some(start + at as u64));
            }
            steps.end = start;
        }
        Ok(None)
    }
}

/// The index in the target of the source's first step: of the stored step with its label, or else the end. `None`
/// if the labels repeat on purpose, and so can't tell. Steps that follow in order take one read, of the last labels.
pub(super) fn first_step(stored: &Side, new: &Side, path: &str) -> Result<Option<u64>> {
    let (mut old_encoding, mut new_encoding) = (stored.encoding(path), new.encoding(path));
    if old_encoding.is_duration() || new_encoding.is_duration() {
        old_encoding.assume_duration();
        new_encoding.assume_duration();
    }
    let (length, labels) =
        (stored.arrays[path].shape()[0], Labels { side: stored, path, encoding: old_encoding });
    let added = new.labels(path, 0..new.arrays[path].shape()[0], &new_encoding)?;
    let recent = labels.read(length.saturating_sub(RECENT_STEPS)..length)?;
    let (Some(first), Some(last)) = (added.first(), recent.last()) else { return Ok(Some(length)) };
    let is_in_order = |labels: &[Value]| labels.len() < 2 || direction(labels).is_some();
    if stored.dataset().role(path) != Role::Index && !(is_in_order(&recent) && is_in_order(&added)) {
        return Ok(None);
    }

    let earlier = 0..length - recent.len() as u64;
    let found = match (recent.iter().rposition(|label| is_same(first, label)), direction(&recent)) {
        (Some(at), _) => Some(earlier.end + at as u64),
        (None, Some(direction)) if first.compare(last) == Some(direction) => None,
        (None, Some(direction)) => labels.search(first, earlier, direction)?,
        (None, None) => labels.scan(first, earlier)?,
    };
    let (source, target) = (new.describe(path), stored.describe(path));
    let Some(start) = found else {
        return match added.iter().find(|label| recent.iter().any(|old| is_same(label, old))) {
            None => Ok(Some(length)),
            Some(repeated) => Err(Error::Invalid(format!(
                "{source} has {repeated}, as {target} does, but starts with {first}, which that lacks; steps can \
                 be added only at the end, so select those after {last}"
            ))),
        };
    };
    let held = labels.read(start..length.min(start + added.len() as u64))?;
    match held.iter().zip(&added).find(|(old, new)| old != new && !is_same(old, new)) {
        None => Ok(Some(start)),
        Some((old, new)) => Err(Error::Invalid(format!(
            "{source} starts within {target}, at {first}, but then has {new} where that has {old}; steps can be \
             added only at the end, so select those after {last}"
        ))),
    }
}
