//! The dates that label an array's axis of time.

use std::collections::BTreeMap;

use grid_introspect::dataset::{Encoding, Precision, Time, Value};
use grid_introspect::meta::check_node_name;
use grid_introspect::store::join_key;
use grid_introspect::{Array, Index, Region};

use crate::failure::Outcome;

/// Dates are a courtesy, and not worth decoding a larger chunk for.
const MAX_CHUNK_ELEMENTS: u128 = 1 << 22;

/// An index coordinate that holds dates.
pub(crate) struct TimeIndex {
    array: Array,
    encoding: Encoding,
}

impl TimeIndex {
    /// The array itself, if it is one.
    pub(crate) fn new(array: &Array) -> Option<Self> {
        let metadata = array.metadata();
        let encoding = Encoding::of(&metadata);
        let chunk = Region::whole(&metadata.layout().read_grid().max_chunk_shape()).element_count();
        let is_one =
            metadata.shape().len() == 1 && encoding.time_units().is_some() && chunk <= MAX_CHUNK_ELEMENTS;
        is_one.then(|| Self { array: array.clone(), encoding })
    }

    /// The index of each axis of an array that has one, by the axis's number. A 1-D array of times is its own.
    /// A variable of a file comes with its `coordinates`, and those of a Zarr array lie beside it.
    pub(crate) fn of_axes(array: &Array, coordinates: &BTreeMap<String, Array>) -> Vec<(usize, Self)> {
        if !coordinates.is_empty() {
            return Self::of_axes_among(array, |name| coordinates.get(name).cloned());
        }
        // A store that was opened at the array has the coordinates one folder up.
        let beside = match array.path() {
            "" => array.store().parent().map(|(parent, _)| (parent, "")),
            path => Some((array.store().clone(), path.rsplit_once('/').map_or("", |(group, _)| group))),
        };
        Self::of_axes_among(array, |name| {
            let (store, group) = beside.as_ref()?;
            check_node_name(name).ok()?;
            Array::open(store.clone(), &join_key(group, name)).ok()
        })
    }

    /// As [`of_axes`](Self::of_axes), where `coordinate` gives that of a dimension.
    fn of_axes_among(array: &Array, coordinate: impl Fn(&str) -> Option<Array>) -> Vec<(usize, Self)> {
        if let Some(own) = Self::new(array) {
            return vec![(0, own)];
        }
        let metadata = array.metadata();
        let find = |axis: usize, name: &str| {
            let index = coordinate(name)?;
            let fits = index.metadata().dimension_names() == [Some(name)]
                && index.shape() == [metadata.shape()[axis]];
            Self::new(&index).filter(|_| fits).map(|index| (axis, index))
        };
        let names = metadata.dimension_names().into_iter().enumerate();
        names.filter_map(|(axis, name)| find(axis, name?)).collect()
    }

    /// The dates at some indices; `None` for one that is missing or no date.
    pub(crate) fn at(&self, indices: &[u64]) -> Outcome<Vec<Option<Time>>> {
        let values = self.array.read_raw(Index::from(indices))?;
        let date = |item| match self.encoding.decode(item) {
            Ok(Value::Time(time)) => Some(time),
            _ => None,
        };
        Ok(values.iter().map(date).collect())
    }

    /// The first and the last date, if both can be read.
    pub(crate) fn ends(&self) -> Option<[Time; 2]> {
        let ends = self.at(&[0, self.array.shape()[0].checked_sub(1)?]).ok()?;
        Some([ends[0]?, ends[1]?])
    }
}

/// The one precision in which all of some dates lose nothing.
pub(crate) fn precision(dates: impl IntoIterator<Item = Time>) -> Precision {
    dates.into_iter().map(Time::precision).max().unwrap_or(Precision::Day)
}

/// `2020-01-01T00:00 to 2020-01-07T18:00`, or one date if they are the same.
pub(crate) fn span(ends: [Time; 2]) -> String {
    let [first, last] = ends.map(|date| date.format(precision(ends)));
    if first == last { first } else { format!("{first} to {last}") }
}
