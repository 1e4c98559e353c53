//! Attributes that depend on shape or position, after a selection.

use std::collections::BTreeMap;

use zarr_meta::json::Value as Json;
use zarr_meta::{Attributes, GroupMetadata, Region};

use super::raster::{self, Side, Window};
use crate::dataset::{join, parent};
use crate::{Dataset, Role};

/// The names that the axes of a map go by, in lower case.
const X_NAMES: [&str; 7] =
    ["x", "lon", "longitude", "rlon", "easting", "projection_x_coordinate", "grid_longitude"];
const Y_NAMES: [&str; 7] =
    ["y", "lat", "latitude", "rlat", "northing", "projection_y_coordinate", "grid_latitude"];

/// A box of each array of a dataset.
pub struct Crop<'a> {
    dataset: &'a Dataset<'a>,
    boxes: BTreeMap<&'a str, &'a Region>,
    listed: &'a [&'a str],
    ascends: &'a dyn Fn(&str) -> Option<bool>,
}

impl<'a> Crop<'a> {
    /// From each array's path and the box that is copied. `ascends` says whether the values of an index
    /// coordinate do, and is asked only about the axes of maps that are cut.
    pub fn new(
        dataset: &'a Dataset<'a>,
        boxes: impl IntoIterator<Item = (&'a str, &'a Region)>,
        ascends: &'a dyn Fn(&str) -> Option<bool>,
    ) -> Self {
        let is_cut = |(path, region): &(&str, &Region)| {
            dataset.array(path).is_some_and(|array| **region != Region::whole(array.shape()))
        };
        Self { dataset, boxes: boxes.into_iter().filter(is_cut).collect(), listed: &[], ascends }
    }

    /// Names the dimensions of which a list is picked, which no transform of a map can follow.
    #[must_use]
    pub fn with_listed(self, listed: &'a [&'a str]) -> Self {
        Self { listed, ..self }
    }

    /// Whether no array is cut.
    pub fn is_whole(&self) -> bool {
        self.boxes.is_empty() && self.listed.is_empty()
    }

    /// Makes the attributes of an array's copy follow. Gives the names of those that can't.
    pub fn adjust_array(&self, path: &str, attributes: &mut Attributes) -> Vec<&'static str> {
        if raster::keys_in(attributes).is_empty() {
            return Vec::new();
        }
        if self.dataset.array(path).is_some_and(|array| array.shape().len() >= 2) {
            return self.place(attributes, &[path]);
        }
        // A grid mapping places the variables that name it, or else those beside it.
        let all = self.dataset.below(parent(path));
        let users = Vec::from_iter(all.filter(|other| self.dataset.grid_mappings(other).contains(&path)));
        self.place(attributes, &if users.is_empty() { self.arrays_of(parent(path)) } else { users })
    }

    /// Makes the attributes of a group's copy follow. Gives the names of those that can't.
    pub fn adjust_group(&self, path: &str, group: &mut GroupMetadata) -> Vec<&'static str> {
        for (dimension, length) in group.nczarr_lengths_mut() {
            if let Some(selected) = self.selected_length(path, dimension, length) {
                *length = selected.into();
            }
        }
        let attributes = group.attributes_mut();
        let mut stale = Vec::new();
        // GeoZarr's pyramids place each level.
        let levels =
            attributes.get_mut("multiscales").and_then(|pyramid| pyramid.get_mut("layout")?.as_array_mut());
        for level in levels.into_iter().flatten().filter_map(Json::as_object_mut) {
            let asset = join(path, level.get("asset").and_then(Json::as_str).unwrap_or_default());
            let arrays = match self.dataset.array(&asset) {
                Some(_) => vec![asset.as_str()],
                None => self.arrays_of(&asset),
            };
            stale.extend(self.place(level, &arrays));
        }
        if !raster::keys_in(attributes).is_empty() {
            stale.extend(self.place(attributes, &self.arrays_of(path)));
        }
        stale.sort_unstable();
        stale.dedup();
        stale
    }

    /// The new length of a dimension that a group declares, if an array below the group is cut along it.
    fn selected_length(&self, group: &str, dimension: &str, declared: &Json) -> Option<u64> {
        self.dataset.below(group).find_map(|path| {
            let (array, region) = (self.dataset.array(path)?, self.boxes.get(path)?);
            let axis = array.dimension_names().iter().position(|&name| name == Some(dimension))?;
            (*declared == array.shape()[axis]).then(|| region[axis].end - region[axis].start)
        })
    }

    /// The data variables in a group, or if it has none, those below it.
    fn arrays_of(&self, group: &str) -> Vec<&'a str> {
        let below = self.dataset.below(group).filter(|path| self.dataset.role(path) == Role::Data);
        let (inside, deeper): (Vec<_>, Vec<_>) = below.partition(|path| parent(path) == group);
        if inside.is_empty() { deeper } else { inside }
    }

    /// Moves the attributes that place `arrays` on a map, if the arrays agree on the window that is left.
    fn place(&self, attributes: &mut Attributes, arrays: &[&str]) -> Vec<&'static str> {
        let keys = raster::keys_in(attributes);
        let named = attributes.get("spatial:dimensions").cloned();
        let mut maps = Vec::from_iter(
            arrays.iter().filter_map(|&path| Some((path, self.map_axes(path, named.as_ref())?))),
        );
        if maps.is_empty() {
            // GDAL takes the last two axes for a map.
            let last_two =
                |path| Some(self.dataset.array(path)?.shape().len().checked_sub(2)?).map(|y| [y + 1, y]);
            maps.extend(arrays.iter().filter_map(|&path| Some((path, last_two(path)?))));
        }
        let is_listed = |&(path, axes): &(&str, [usize; 2])| {
            let names = self.dataset.array(path).map(|array| array.dimension_names()).unwrap_or_default();
            axes.iter().any(|&axis| names[axis].is_some_and(|name| self.listed.contains(&name)))
        };
        if maps.iter().any(is_listed) {
            return keys;
        }
        let windows = Vec::from_iter(maps.iter().filter_map(|&(path, axes)| self.window(path, axes)));
        if keys.is_empty() || windows.iter().all(|window| window.iter().all(Side::is_whole)) {
            return Vec::new();
        }
        if windows.iter().any(|window| *window != windows[0]) {
            return keys;
        }
        let (path, axes) = maps[0];
        let ascends = axes.map(|axis| {
            let dimension = self.dataset.array(path)?.dimension_names()[axis]?;
            (self.ascends)(self.dataset.index(path, dimension)?)
        });
        raster::follow(attributes, &windows[0], ascends)
    }

    /// The numbers of an array's x and y axes, if names or attributes tell them.
    fn map_axes(&self, path: &str, named: Option<&Json>) -> Option<[usize; 2]> {
        let array = self.dataset.array(path)?;
        let dimensions = array.dimension_names();
        let named = named.or(array.attributes().get("spatial:dimensions")).and_then(Json::as_array);
        if let Some([.., y, x]) = named.map(Vec::as_slice) {
            let axis =
                |wanted: &Json| dimensions.iter().position(|name| name.is_some() && *name == wanted.as_str());
            return Some([axis(x)?, axis(y)?]);
        }
        let is_called = |dimension: &str, names: &[&str]| {
            let index = self.dataset.index(path, dimension).and_then(|index| self.dataset.array(index));
            let said = ["axis", "standard_name"].map(|key| index?.attributes().get(key)?.as_str());
            said.into_iter().flatten().chain([dimension]).any(|word| names.contains(&&*word.to_lowercase()))
        };
        let axis = |names: &[&str]| {
            dimensions.iter().position(|name| name.is_some_and(|name| is_called(name, names)))
        };
        Some([axis(&X_NAMES)?, axis(&Y_NAMES)?])
    }

    fn window(&self, path: &str, axes: [usize; 2]) -> Option<Window> {
        let shape = self.dataset.array(path)?.shape();
        Some(axes.map(|axis| {
            let kept = self.boxes.get(path).map_or(0..shape[axis], |region| region[axis].clone());
            Side { kept, length: shape[axis] }
        }))
    }
}
