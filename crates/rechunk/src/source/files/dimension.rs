//! Finding the dimension to join along.

use zarr_dataset::fit::{Break, find_break};
use zarr_dataset::{Dataset, Value};
use zarr_meta::Region;
use zarr_refs::Variable;

use super::opened::{Opened, no_new_dimension};
use super::request::Files;
use super::summary::{indexes_of, is_same, meaning, values_of};
use crate::{Error, Result};

/// The dimension to join several files along.
pub(super) fn of_several(files: &Files, first: &Opened) -> Result<String> {
    if let Some(dimension) = &files.concat {
        return first.check_dimension(dimension).map(|()| dimension.clone());
    }
    for nth in 1..files.places.len() {
        if let Some(dimension) = differing_dimension(first, &Opened::open(files, nth)?.whole()?)? {
            return Ok(dimension);
        }
    }
    let second = Opened::open(files, 1)?;
    let (ours, theirs) = (first.dataset(), second.dataset());
    let both = format!("{} and {}", first.place, second.place);

    // The same numbers may count from other dates, in units that can't be converted. The join will say so.
    for dimension in first.dimensions() {
        for path in indexes_of(first, dimension) {
            let (Some(a), Some(b)) = (ours.encoding(path), theirs.encoding(path)) else { continue };
            if a.time_units().is_none() && matches!(a.difference(&b), Some("units" | "calendar")) {
                return Ok(dimension.to_owned());
            }
        }
    }
    let is_scalar = |file: &Opened, path: &str| {
        file.variables.get(path).is_some_and(|variable| variable.metadata.shape().is_empty())
    };
    let mut scalars: Vec<_> =
        first.variables.keys().filter(|path| is_scalar(first, path) && is_scalar(&second, path)).collect();
    scalars.sort_by_key(|path| !ours.role(path).is_coordinate());
    for path in scalars {
        if !is_same(&all_values(first, &ours, path)?[0], &all_values(&second, &theirs, path)?[0]) {
            return Err(no_new_dimension(&both, path));
        }
    }
    Err(Error::Invalid(if files.variables.is_all() && files.inside.is_empty() {
        format!(
            "{both} differ along no dimension, so they overlap, hold other variables or have no coordinate; name the \
             dimension to join them along with --concat"
        )
    } else {
        format!(
            "what is chosen of {both} has no coordinate that differs between them; choose also a variable along the \
             dimension of the join, name that dimension with --concat, or name only one file"
        )
    }))
}

/// The dimension along which `--overlap` has work to do in a single file: the one that is named, or else its axis of
/// time if steps repeat there. Any other axis may be out of order on purpose, so that gets a warning.
pub(super) fn of_one(files: &Files, file: &mut Opened) -> Result<Option<String>> {
    if let Some(dimension) = &files.concat {
        file.check_dimension(dimension)?;
    }
    if files.overlap.is_none() {
        return Ok(None);
    }
    if files.concat.is_some() {
        return Ok(files.concat.clone());
    }
    let (dataset, mut times, mut disordered) = (file.dataset(), Vec::new(), Vec::new());
    for dimension in file.dimensions() {
        for path in indexes_of(file, dimension) {
            let labels = all_values(file, &dataset, path)?;
            if matches!(find_break(&labels, 0), Some(Break::Disorder(_))) {
                disordered.push(dimension.to_owned());
                times.extend(
                    labels.iter().any(|label| matches!(label, Value::Time(_))).then(|| dimension.to_owned()),
                );
                break;
            }
        }
    }
    if times.len() == 1 {
        return Ok(times.pop());
    }
    if !disordered.is_empty() {
        file.warnings.push(format!(
            "{}: its steps along {disordered:?} repeat or are out of order, and are kept so; name the dimension for \
             --overlap with --concat",
            file.place
        ));
    }
    Ok(None)
}

/// The one dimension along which two files differ; `None` if they differ along none.
fn differing_dimension(first: &Opened, other: &Opened) -> Result<Option<String>> {
    let (ours, theirs) = (first.dataset(), other.dataset());
    let (mut by_labels, mut by_length) = (Vec::new(), Vec::new());
    for dimension in first.dimensions() {
        if let Some(path) =
            indexes_of(first, dimension).into_iter().find(|path| other.variables.contains_key(*path))
        {
            let (a, b) = (all_values(first, &ours, path)?, all_values(other, &theirs, path)?);
            if a.len() != b.len() || a.iter().zip(&b).any(|(a, b)| !is_same(a, b)) {
                by_labels.push(dimension);
            }
        } else if length_of(other, dimension)
            .is_some_and(|length| Some(length) != length_of(first, dimension))
        {
            by_length.push(dimension);
        }
    }
    let both = format!("{} and {}", first.place, other.place);
    match (&by_labels[..], &by_length[..]) {
        ([], []) => Ok(None),
        ([only], _) => Ok(Some((*only).to_owned())),
        ([], [dimension, ..]) => Err(Error::Invalid(format!(
            "{both} differ along {dimension:?}, which has no coordinate to order them by; with --concat {dimension:?} \
             they are joined in the order in which they are named"
        ))),
        (several, _) => Err(Error::Invalid(format!(
            "{both} differ in the coordinates {several:?}, and files are joined along one; join only files of one \
             grid, or name the dimension with --concat and leave the other coordinates out with --drop-vars"
        ))),
    }
}

fn all_values(file: &Opened, dataset: &Dataset<'_>, path: &str) -> Result<Vec<Value>> {
    let variable = &file.variables[path];
    values_of(variable, &meaning(dataset, path, variable), &Region::whole(variable.metadata.shape()))
}

fn length_of(file: &Opened, dimension: &str) -> Option<u64> {
    file.variables.values().find_map(|Variable { metadata, .. }| {
        Some(metadata.shape()[metadata.dimension_names().iter().position(|name| *name == Some(dimension))?])
    })
}
