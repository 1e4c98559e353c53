//! That new steps go on from the stored ones: in order, with no repeat and no gap.

use std::cmp::Ordering;
use std::ops::Range;

use zarr_meta::Region;

use super::{Conversion, Fit, Fitted, Variable};
use crate::{Dataset, Error, Role, Value};

/// The most stored labels that are read: those next to the new ones.
const MAX_STORED: u64 = 1 << 16;
/// How many of the latest steps say whether an axis is regular.
const RECENT_STEPS: usize = 32;
/// By how much the steps of a regular axis may differ. Months do by a tenth.
const UNEVENNESS: f64 = 0.15;

/// A place where labels don't go on as they did. Each holds the index of the label after it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Break {
    /// The label repeats the one before, or turns back.
    Disorder(usize),
    /// The label is further on than the regular steps before it would put it.
    Gap(usize),
}

/// The first disorder from the label `from` on, or else the first gap. Missing labels are passed over. There is
/// neither if the labels before `from` are not in order themselves.
pub fn find_break(labels: &[Value], from: usize) -> Option<Break> {
    let known = Vec::from_iter(labels.iter().enumerate().filter(|(_, label)| **label != Value::Missing));
    let (mut direction, mut steps, mut gap) = (None, Vec::new(), None);
    for pair in known.windows(2) {
        let ((before, earlier), (at, later)) = (pair[0], pair[1]);
        let order = earlier.compare(later)?;
        if order == Ordering::Equal || *direction.get_or_insert(order) != order {
            return (at >= from).then_some(Break::Disorder(at));
        }
        if let Some(distance) = distance(earlier, later) {
            let step = distance / (at - before) as f64;
            if at >= from && gap.is_none() && is_gap(&steps, step) {
                gap = Some(Break::Gap(at));
            }
            steps.push(step);
        }
    }
    gap
}

fn distance(a: &Value, b: &Value) -> Option<f64> {
    match (a, b) {
        (Value::Time(a), Value::Time(b)) => Some(a.nanoseconds().abs_diff(b.nanoseconds()) as f64),
        (Value::Duration(a), Value::Duration(b)) | (Value::Integer(a), Value::Integer(b)) => {
            Some(a.abs_diff(*b) as f64)
        }
        _ => Some((a.as_f64()? - b.as_f64()?).abs()),
    }
}

/// Whether a step skips a label of an axis that was regular until then. One earlier gap doesn't make it irregular.
fn is_gap(steps: &[f64], step: f64) -> bool {
    let recent = &steps[steps.len().saturating_sub(RECENT_STEPS)..];
    let usual = recent.iter().copied().fold(f64::INFINITY, f64::min);
    let longer = recent.iter().filter(|&&other| other > usual * (1.0 + UNEVENNESS)).count();
    recent.len() >= 2 && longer <= usize::from(recent.len() >= 8) && step > 1.5 * usual
}

/// Checks an array with the dimension, if it labels that. A time index out of order is a job that ran twice or
/// late, and an error. Other labels may repeat on purpose.
pub(super) fn check<E: From<Error>>(
    fit: &Fit,
    dataset: &Dataset,
    old: &Variable<E>,
    new: &Variable<E>,
    conversion: &Conversion,
    fitted: &mut Fitted,
) -> Result<(), E> {
    let is_time = old.encoding.is_time();
    let is_index = dataset.role(old.path) == Role::Index;
    let stands_in = is_time
        && dataset.role(old.path) == Role::Auxiliary
        && dataset.index(old.path, fit.dimension).is_none();
    if old.metadata.shape().len() != 1 || !(is_index || stands_in) {
        return Ok(());
    }
    let added = new.read(Region::whole(new.metadata.shape()))?;
    if !conversion.is_copy() {
        added.iter(&new.encoding).try_for_each(|item| conversion.convert(item).map(drop))?;
    }
    let mut added = added.iter(&new.encoding).map(|item| new.decode(item)).collect::<Result<Vec<_>, _>>()?;
    if let (None, Some(&Value::Time(first)), Some(&Value::Time(last))) =
        (fitted.dates, added.first(), added.last())
    {
        fitted.dates = Some([first, last]);
    }
    // Names are in order only by chance.
    if matches!(added.first(), Some(Value::Text(_) | Value::Bytes(_))) {
        return Ok(());
    }

    if is_time && is_index {
        if added.contains(&Value::Missing) {
            fitted.warnings.push(format!("{} has a step without a time; check the new data", new.place()));
        }
        fitted.warnings.extend(check_replacement(fit, old, &added)?);
    }

    // Steps that go before the stored ones are checked as the mirror image of steps that go after.
    let mut labels = stored_labels(old, nearby(fit, old.metadata.shape()[0]))?;
    if fit.is_before {
        labels.reverse();
        added.reverse();
    }
    let from = labels.len();
    labels.extend(added);
    // One stored time and one new one show no direction, and time is taken to go forward.
    let backward = if fit.is_before { Ordering::Less } else { Ordering::Greater };
    let turns_back = is_time && matches!(&labels[..], [a, b] if from == 1 && a.compare(b) == Some(backward));
    let found = if turns_back { Some(Break::Disorder(1)) } else { find_break(&labels, from) };
    let Some(found @ (Break::Disorder(at) | Break::Gap(at))) = found else {
        return Ok(());
    };
    let before = labels[..at].iter().rfind(|label| **label != Value::Missing).unwrap_or(&Value::Missing);
    let (first, second) = if fit.is_before { (&labels[at], before) } else { (before, &labels[at]) };
    let (place, stored) = (new.place(), old.place());
    let disorder = format!("{place} doesn't go on from {stored}: {second} would follow {first}");
    match found {
        Break::Disorder(_) if is_time && is_index => {
            return Err(Error::Misfit(disorder + "; add each step once, and in order").into());
        }
        Break::Disorder(_) => fitted.warnings.push(disorder),
        Break::Gap(_) => fitted.warnings.push(format!(
            "{place} leaves a gap in {stored} between {first} and {second}; the steps in it can't be added later"
        )),
    }
    Ok(())
}

/// A warning if new times replace all the stored ones, and the window doesn't move on. Windows may overlap, as
/// those of a forecast do.
fn check_replacement<E: From<Error>>(
    fit: &Fit,
    old: &Variable<E>,
    added: &[Value],
) -> Result<Option<String>, E> {
    if fit.is_partial || !fit.kept.is_empty() || old.metadata.shape()[0] == 0 {
        return Ok(None);
    }
    let stored = stored_labels(old, 0..1)?;
    let Some((first, new_first)) = stored.first().zip(added.first()) else { return Ok(None) };
    let onward = if fit.is_before { Ordering::Greater } else { Ordering::Less };
    Ok(first.compare(new_first).filter(|order| *order != onward).map(|_| {
        format!(
            "{} started at {first}, and now starts at {new_first}; check that the data is new",
            old.place()
        )
    }))
}

/// The stored steps to read. If any stay, a few that leave help to show the direction and the usual step.
fn nearby(fit: &Fit, length: u64) -> Range<u64> {
    let Range { start, end } = fit.kept;
    let count = (end - start).clamp(3, MAX_STORED);
    match fit.is_before {
        _ if start == end => 0..0,
        true => start..length.min(start + count),
        false => end.saturating_sub(count)..end,
    }
}

/// Places that were never filled hold the fill value, and count as missing.
fn stored_labels<E: From<Error>>(old: &Variable<E>, range: Range<u64>) -> Result<Vec<Value>, E> {
    let fill = old.metadata.fill_value().as_bytes();
    let stored = old.read(Region::from_iter([range]))?;
    let items = Vec::from_iter(stored.iter(&old.encoding));
    let fills = Vec::from_iter((0..items.len()).filter(|&at| items[at] == fill));
    let label = |item: &&[u8]| if *item == fill { Ok(Value::Missing) } else { old.decode(item) };
    let mut labels = items.iter().map(label).collect::<Result<Vec<_>, _>>()?;
    // The usual fill value is 0, and so is the date that times count from. It is a label if it is the only one,
    // and stands first or in step with the rest.
    if let [at] = fills[..] {
        labels[at] = old.decode(fill).unwrap_or(Value::Missing);
        let is_label = match find_break(&labels[at.saturating_sub(RECENT_STEPS)..], 0) {
            Some(Break::Disorder(_)) => false,
            Some(Break::Gap(_)) => at == 0,
            None => at == 0 || at >= 3,
        };
        if !is_label {
            labels[at] = Value::Missing;
        }
    }
    Ok(labels)
}
