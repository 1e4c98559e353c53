//! Dates beside the values of `zgrid read`, wherever the axis of time lies in the text.

use std::collections::BTreeMap;

use grid_introspect::Array;
use grid_introspect::array::Selected;
use grid_introspect::meta::text;

use crate::dates::{self, TimeIndex};
use crate::failure::{Failure, Outcome};
use crate::output::axis_name;

/// More labels than this are not for a person to read, and not worth their memory.
const MAX_LABELS: u64 = 1 << 20;

/// `time 3  2020-01-04` for each selected step.
pub(super) struct Labels {
    labels: Vec<String>,
    /// Which axis of the values is time; `None` if one step was picked and the axis dropped.
    axis: Option<usize>,
}

impl Labels {
    /// Those of the first axis of time, if there is one. A variable of a file comes with its `coordinates`.
    pub(super) fn new(
        array: &Array,
        coordinates: &BTreeMap<String, Array>,
        selected: &Selected,
    ) -> Outcome<Option<Self>> {
        let indexes = TimeIndex::of_axes(array, coordinates);
        let Some((axis, index)) = indexes.into_iter().next() else { return Ok(None) };
        let place = selected.place_of_axis(axis);
        if place.is_some_and(|place| selected.shape()[place] > MAX_LABELS) {
            let most = text::count(MAX_LABELS);
            return Err(Failure::error(format!("dates are shown for at most {most} steps; select fewer")));
        }
        let indices = selected.indices(axis);
        let dates = index.at(&indices)?;
        let precision = dates::precision(dates.iter().copied().flatten());
        let name = text::escape(&axis_name(&array.metadata(), axis)).into_owned();
        let width = indices.iter().max().map_or(0, |largest| largest.to_string().len());
        let labels = indices.iter().zip(dates).map(|(index, date)| {
            let date = date.map_or("no date".to_owned(), |date| date.format(precision));
            format!("{name} {index:width$}  {date}")
        });
        Ok(Some(Self { labels: labels.collect(), axis: place }))
    }

    /// Adds what comes before the element at `at`: a row's label, a plane's heading, or a key to the columns.
    pub(super) fn write_before(&self, at: &[u64], out: &mut String) {
        let starts = |axes: usize| at.iter().rev().take(axes).all(|&index| index == 0);
        let rank = at.len();
        match self.axis {
            Some(axis) if rank == 1 || (axis + 2 == rank && starts(1)) => {
                *out += &self.labels[at[axis] as usize];
                *out += "  ";
            }
            Some(axis) if axis + 2 < rank && starts(2) => {
                *out += &self.labels[at[axis] as usize];
                *out += "\n";
            }
            Some(axis) if axis + 1 == rank && starts(rank) => {
                *out += &format!("columns: {}\n", self.labels.join(", "));
            }
            None if starts(rank) => *out += &format!("{}\n", self.labels[0]),
            _ => {}
        }
    }
}
