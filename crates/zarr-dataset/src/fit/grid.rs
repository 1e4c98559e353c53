//! That new data lies on the stored grid: the same coordinates of any rank, and the same projection.

use std::cmp::Ordering;

use zarr_meta::Region;

use super::Variable;
use crate::{Error, Value};

/// Of the largest value. Two runs of a model, or a float32 and a float64, differ by less.
const TOLERANCE: f64 = 1e-6;
/// About how many elements of a coordinate are held at a time.
const BLOCK: u128 = 1 << 17;

/// The first place at which two coordinates of one length differ. Floats may be apart by a millionth of the
/// largest, but on an axis in order by no more than a tenth of a step, or the rounding of a float32.
pub fn first_difference(old: &[Value], new: &[Value]) -> Option<usize> {
    let finite = Vec::from_iter(old.iter().filter_map(Value::as_f64).filter(|number| number.is_finite()));
    let largest = finite.iter().fold(0.0, |largest, number| number.abs().max(largest));
    let mut margin = TOLERANCE * largest;
    if finite.is_sorted_by(|a, b| a < b) || finite.is_sorted_by(|a, b| a > b) {
        let step = finite.windows(2).map(|pair| (pair[1] - pair[0]).abs()).fold(f64::INFINITY, f64::min);
        margin = margin.min((step / 10.0).max(f64::from(f32::EPSILON) * largest));
    }
    let is_same = |old: &Value, new: &Value| match (old, new) {
        _ if old == new || old.compare(new) == Some(Ordering::Equal) => true,
        (Value::Integer(_), Value::Integer(_)) => false,
        _ => old.as_f64().zip(new.as_f64()).is_some_and(|(old, new)| (old - new).abs() <= margin),
    };
    old.iter().zip(new).position(|(old, new)| !is_same(old, new))
}

/// Fails if the coordinate differs. Gives a warning if its units do, and its numbers are the same or in proportion.
pub(super) fn check_coordinate<E: From<Error>>(
    old: &Variable<E>,
    new: &Variable<E>,
) -> Result<Option<String>, E> {
    let shape = old.metadata.shape();
    let refusal = |detail: String| {
        let cure = match shape.is_empty() {
            true => "if that is meant, drop it from the new data",
            false => "put the new data on that grid",
        };
        Error::Misfit(format!(
            "{} differs from the coordinate {}: {detail}; {cure}",
            new.place(),
            old.place()
        ))
    };
    if new.metadata.shape() != shape {
        return Err(refusal(format!("its shape is {:?}, not {shape:?}", new.metadata.shape())).into());
    }
    let (mut warning, mut done) = (None, 0);
    for block in blocks(shape) {
        let (stored, added) = (old.read(block.clone())?, new.read(block)?);
        let stored =
            stored.iter(&old.encoding).map(|item| old.decode(item)).collect::<Result<Vec<_>, _>>()?;
        let added = added.iter(&new.encoding).map(|item| new.decode(item)).collect::<Result<Vec<_>, _>>()?;
        if let Some(at) = first_difference(&stored, &added) {
            let (units, other_units) = (old.encoding.units(), new.encoding.units());
            if units == other_units || !is_multiple(&stored, &added) {
                let place = if shape.is_empty() {
                    String::new()
                } else {
                    format!(" at {:?}", unravel(done + at, shape))
                };
                return Err(refusal(format!("it has {}{place}, not {}", added[at], stored[at])).into());
            }
            let [units, other_units] = [units, other_units].map(Option::unwrap_or_default);
            warning = Some(format!(
                "{} has {} {other_units:?} where {} has {} {units:?}; zgrid takes them for the same",
                new.place(),
                added[at],
                old.place(),
                stored[at],
            ));
        }
        done += stored.len();
    }
    // Units have many spellings, so it takes a person to tell "km" from "degree_E" for "degrees_east".
    if let (None, Some(units), Some(other_units)) = (&warning, old.encoding.units(), new.encoding.units())
        && units != other_units
        && !old.encoding.is_time()
        && !old.encoding.is_duration()
    {
        warning = Some(format!(
            "{} has the numbers of {}, but in {other_units:?} and not {units:?}; check that the grid is the same",
            new.place(),
            old.place()
        ));
    }
    Ok(warning)
}

/// A warning if the two grid mappings disagree on an attribute. Libraries spell one projection in many ways.
pub(super) fn check_mapping<E: From<Error>>(old: &Variable<E>, new: &Variable<E>) -> Option<String> {
    let mut attributes =
        old.metadata.attributes().iter().filter(|(key, _)| !key.starts_with('_') && *key != "coordinates");
    let (key, _) = attributes.find(|(key, value)| {
        let other = new.metadata.attributes().get(*key);
        other.is_some_and(|other| {
            other != *value && (other.as_f64().is_none() || other.as_f64() != value.as_f64())
        })
    })?;
    Some(format!(
        "{} has another {key:?} than {}; check that the projection is the same",
        new.place(),
        old.place()
    ))
}

/// Whether the new numbers are the old ones times one factor above 0.
fn is_multiple(old: &[Value], new: &[Value]) -> bool {
    let total = |values: &[Value]| values.iter().filter_map(Value::as_f64).map(f64::abs).sum::<f64>();
    let factor = total(old) / total(new);
    let scaled =
        |value: &Value| value.as_f64().map_or_else(|| value.clone(), |number| Value::Float(number * factor));
    factor > 0.0 && first_difference(old, &Vec::from_iter(new.iter().map(scaled))).is_none()
}

/// Boxes that cover an array in C order, cut along its first axis.
fn blocks(shape: &[u64]) -> impl Iterator<Item = Region> + '_ {
    let (length, inner) = shape.split_first().map_or((1, &[][..]), |(&length, inner)| (length, inner));
    let rows = (BLOCK / Region::whole(inner).element_count().max(1)).max(1) as u64;
    (0..length.div_ceil(rows)).map(move |nth| {
        let mut block = Region::whole(shape);
        if !shape.is_empty() {
            block[0] = nth * rows..length.min((nth + 1) * rows);
        }
        block
    })
}

fn unravel(at: usize, shape: &[u64]) -> Vec<u64> {
    let (mut rest, mut index) = (at as u64, vec![0; shape.len()]);
    for (place, &length) in index.iter_mut().zip(shape).rev() {
        (*place, rest) = (rest % length, rest / length);
    }
    index
}
