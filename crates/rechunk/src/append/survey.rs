//! What an append is to write, from the shaped source and the stored target.

use std::collections::BTreeSet;

use zarr_dataset::Role;
use zarr_dataset::fit::{Contents, Conversion, Fit};
use zarr_meta::{ArrayMetadata, ChunkGrid, GridAxis, GroupMetadata, Run, text};

use super::contents::Side;
use super::locate::{self, RECENT_STEPS};
use crate::source::{Converted, Padded};
use crate::spec::{ArraySpec, Nodes, Tail};
use crate::{Error, Result};

/// The arrays that have a dimension, each with its axis for it.
pub(super) fn arrays_along<'a>(
    arrays: impl Iterator<Item = (&'a str, &'a ArrayMetadata)> + Clone,
    dimension: &str,
    place: &str,
) -> Result<Vec<(&'a str, usize)>> {
    let mut along = Vec::new();
    for (path, array) in arrays.clone() {
        let names = array.dimension_names();
        let mut axes = (0..names.len()).filter(|&axis| names[axis] == Some(dimension));
        along.extend(axes.next().map(|axis| (path, axis)));
        if axes.next().is_some() {
            let problem = "has that dimension twice, and can't grow along it";
            return Err(Error::Invalid(format!(
                "{place}: can't append along {dimension:?}: {path:?} {problem}"
            )));
        }
    }
    if !along.is_empty() {
        return Ok(along);
    }
    let known: BTreeSet<_> = arrays.flat_map(|(_, array)| array.dimension_names()).flatten().collect();
    let cure = match text::closest(dimension, known.iter().copied()) {
        Some(meant) => format!("did you mean {meant:?}?"),
        None if known.is_empty() => "no axis has a name".into(),
        None => format!("the dimensions are {:?}", Vec::from_iter(known.iter().take(20))),
    };
    Err(Error::Invalid(format!("{place}: no array has a dimension {dimension:?} to append along; {cure}")))
}

/// The two sides of an append.
pub(super) struct Survey<'a> {
    stored: &'a Side,
    new: &'a Side,
    dimension: &'a str,
    /// The stored arrays with the dimension, and their axes for it, in the order in which they get their new shape.
    pub(super) growing: Vec<(&'a str, usize)>,
    /// The number of steps that the source gives.
    pub(super) steps: u64,
    pub(super) warnings: Vec<String>,
}

impl<'a> Survey<'a> {
    /// Fails unless the same arrays have the dimension on both sides.
    pub(super) fn new(stored: &'a Side, new: &'a Side, dimension: &'a str) -> Result<Self> {
        let (source, target) = (new.describe(""), stored.describe(""));
        let kind = |side: &Side| if side.arrays.contains_key("") { "an array" } else { "a group" };
        if kind(stored) != kind(new) {
            return Err(Error::Invalid(format!(
                "{source} is {}, but {target} is {}; append a group to a group, or an array to an array",
                kind(new),
                kind(stored)
            )));
        }
        let arrays = |side: &'a Side| side.arrays.iter().map(|(path, array)| (path.as_str(), array));
        let mut growing = arrays_along(arrays(stored), dimension, &target)?;
        if !new.arrays.contains_key("") {
            arrays_along(arrays(new), dimension, &source)?;
        }
        if let Some((path, _)) = growing.iter().find(|(path, _)| !new.arrays.contains_key(*path)) {
            return Err(Error::Invalid(format!(
                "{} has the dimension {dimension:?} too, and would fall behind, as the source lacks it; add it to \
                 the source, or to --vars",
                stored.describe(path)
            )));
        }
        let mut warnings = Vec::new();
        for (path, array) in new.arrays.iter().filter(|(path, _)| !stored.arrays.contains_key(*path)) {
            let (place, cure) = (new.describe(path), format!("leave it out with --drop-vars {path}"));
            if array.dimension_names().contains(&Some(dimension)) {
                return Err(Error::Invalid(format!("{place} has no array to go to in {target}; {cure}")));
            }
            warnings.push(format!("{place} is not copied, as an append adds no array to {target}; {cure}"));
        }

        // The coordinate grows last, so that its length says which steps every array has.
        let (dataset, coordinate) = (stored.dataset(), locate::coordinate(stored, dimension));
        growing.sort_by_key(|&(path, _)| (Some(path) == coordinate, dataset.role(path) == Role::Index));
        let (path, axis) = growing[growing.len() - 1];
        let steps = new.arrays[path].shape().get(axis).copied().unwrap_or(0);
        Ok(Self { stored, new, dimension, growing, steps, warnings })
    }

    fn length(&self, (path, axis): (&str, usize)) -> u64 {
        self.stored.arrays[path].shape()[axis]
    }

    /// The number of steps that every array has.
    pub(super) fn stored_length(&self) -> u64 {
        self.growing.iter().map(|&array| self.length(array)).min().unwrap_or(0)
    }

    /// The index in the target of the source's first step. `stopped_at` is that of a stopped append of this source.
    pub(super) fn first_step(&mut self, stopped_at: Option<u64>) -> Result<u64> {
        let coordinate = locate::coordinate(self.stored, self.dimension);
        // A coordinate of another shape is for the check of the fit to refuse.
        let coordinate = coordinate.filter(|&path| self.new.arrays[path].shape().len() == 1);
        let labelled = coordinate.map(|path| locate::first_step(self.stored, self.new, path)).transpose()?;
        let first = labelled.flatten().unwrap_or_else(|| {
            let is_alone = self.stored.arrays.contains_key("");
            let cure = if is_alone { "; if it is part of a dataset, the rest falls behind, so append to the group" } else { "" };
            self.warnings.push(format!(
                "{} has no coordinate that tells its steps along {:?} apart, so appending the same source again \
                 adds them again{cure}",
                self.stored.describe(""),
                self.dimension
            ));
            stopped_at.unwrap_or(u64::MAX).min(self.stored_length())
        });

        let by_length = |&&array: &&(&str, usize)| self.length(array);
        let (shortest, longest) =
            (self.growing.iter().min_by_key(by_length), self.growing.iter().max_by_key(by_length));
        if let Some((&shortest, &longest)) = shortest.zip(longest)
            && self.length(shortest) < self.length(longest)
            && (self.length(shortest) < first || first + self.steps < self.length(longest))
        {
            return Err(Error::Invalid(format!(
                "{} has {} along {:?} and {} has {}, and the source doesn't give those between; if an append was \
                 stopped, run it again first",
                self.stored.describe(shortest.0),
                text::plural(self.length(shortest), "step"),
                self.dimension,
                self.stored.describe(longest.0),
                self.length(longest),
            )));
        }
        Ok(first)
    }

    /// Checks that the source fits at `first`, and aims each of its growing arrays at the tail of the stored one.
    pub(super) fn tails(&mut self, first: u64, arrays: Vec<ArraySpec>) -> Result<Vec<ArraySpec>> {
        let (dimension, kept) = (self.dimension, first.saturating_sub(RECENT_STEPS)..first);
        // As a partial check it compares every array without the dimension, and not only the coordinates.
        let fit =
            Fit { dimension, kept, is_before: false, length: self.steps, is_partial: true, noun: "target" };
        let fitted = fit.check(self.stored, self.new)?;
        self.warnings.extend(fitted.warnings);
        if self.stored.groups.values().any(is_nczarr) {
            self.warnings.push(format!(
                "{} keeps netCDF-C's own record of the length of {dimension:?}, which an append doesn't change; \
                 for netCDF-C, rechunk it afterwards",
                self.stored.describe("")
            ));
        }

        let mut conversions = std::collections::BTreeMap::from_iter(fitted.arrays);
        let axes = std::collections::BTreeMap::from_iter(self.growing.iter().copied());
        let mut tails = Vec::new();
        for array in arrays {
            if let (Some(conversion), Some(&axis)) = (conversions.remove(&array.path), axes.get(&*array.path))
            {
                tails.push(self.tail(array, conversion, axis, first)?);
            }
        }
        Ok(tails)
    }

    fn tail(&self, array: ArraySpec, conversion: Conversion, axis: usize, first: u64) -> Result<ArraySpec> {
        let (old, given) = (&self.stored.arrays[&array.path], first..first + self.steps);
        let tail = Tail {
            whole: grown(old, axis, given.end)?,
            encoding: self.stored.encoding(&array.path),
            axis,
            given,
            stored_length: old.shape()[axis],
        };
        array.source.check_codecs()?;
        let mut source = Converted::wrap(array.source, conversion, old)?;
        if tail.has_border() {
            source = Padded::wrap(source, axis, first - tail.start())?;
        }
        let target = tail.metadata()?;
        Ok(ArraySpec { source, target, keeps_chunks: false, checks_values: false, tail: Some(tail), ..array })
    }

    /// The nodes that a job of these arrays has. Its groups are never written.
    pub(super) fn nodes(&self, arrays: &[ArraySpec]) -> Nodes {
        let groups = self
            .stored
            .groups
            .iter()
            .map(|(path, group)| (path.clone(), GroupMetadata::new(group.format()).into()));
        let mut nodes: Nodes = groups.collect();
        nodes.extend(arrays.iter().map(|array| (array.path.clone(), array.target.clone().into())));
        nodes
    }
}

fn is_nczarr(group: &GroupMetadata) -> bool {
    group.attributes().keys().any(|key| key.eq_ignore_ascii_case("_nczarr_group"))
}

/// An array with at least this length on an axis. Listed edges that fall short gain one edge for the gap, or
/// where that would be more than twice the longest, several of that size.
pub(super) fn grown(array: &ArrayMetadata, axis: usize, length: u64) -> Result<ArrayMetadata> {
    let mut shape = array.shape().to_vec();
    if length <= shape[axis] {
        return Ok(array.clone());
    }
    shape[axis] = length;
    let (mut array, mut axes) = (array.clone(), array.layout().write_grid().axes().to_vec());
    let (mut runs, longest) = (axes[axis].declared_sizes(), axes[axis].max_edge());
    let covered: u64 = runs.iter().map(|run| run.edge * run.count).sum();
    let gap = length.saturating_sub(covered);
    if axes[axis].uniform_edge().is_none() && !runs.is_empty() && gap / 2 > longest {
        runs.push(Run::new(longest, gap / longest));
        axes[axis] = GridAxis::listed(axes[axis].length(), runs)?;
        array = array.with_grid(ChunkGrid::rectilinear(axes)?)?;
    }
    Ok(array.with_shape(&shape)?)
}
