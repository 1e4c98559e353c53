//! Which arrays are coordinates, bounds and grid mappings, and which belong to a variable.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use zarr_meta::{ArrayMetadata, Attributes, DataType};

use crate::Encoding;

/// What an array is to the others.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Role {
    /// A data variable: anything that is none of the others.
    Data,
    /// The labels of one dimension, in an array of that name.
    Index,
    /// Another coordinate with dimensions, such as a 2-D latitude. A `coordinates` attribute names it.
    Auxiliary,
    /// A coordinate with no dimensions, such as the height of a 2 m temperature.
    Scalar,
    /// The edges of a coordinate's cells. A `bounds` or `climatology` attribute names it.
    Bounds,
    /// The holder of a projection's attributes. A `grid_mapping` attribute names it.
    GridMapping,
}

impl Role {
    /// Whether it is an index, auxiliary or scalar coordinate.
    pub fn is_coordinate(self) -> bool {
        matches!(self, Self::Index | Self::Auxiliary | Self::Scalar)
    }
}

/// The arrays below a group, and how they refer to each other. A path counts from that group, as in `t2m` or
/// `ocean/sst`. A name in an attribute is looked for in the array's own group and then in those above it, as
/// CF says.
///
/// ```
/// use zarr_dataset::{Dataset, Role};
/// use zarr_meta::{ArrayMetadata, ChunkGrid, DataType};
///
/// let series = ArrayMetadata::new(ChunkGrid::regular(&[24], &[24])?, DataType::Float32)?
///     .with_dimension_names(vec![Some("time".into())])?;
/// let dataset = Dataset::new([("time", &series), ("rain", &series), ("wind", &series)]);
/// assert_eq!(dataset.role("time"), Role::Index);
/// assert_eq!(dataset.companions("rain"), ["time"]);
/// # Ok::<(), zarr_meta::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Dataset<'a> {
    arrays: BTreeMap<&'a str, &'a ArrayMetadata>,
    groups: BTreeMap<&'a str, &'a Attributes>,
    /// Of all but the data variables.
    roles: BTreeMap<&'a str, Role>,
    /// The auxiliary and scalar coordinates in each group.
    coordinates: BTreeMap<&'a str, BTreeSet<&'a str>>,
    /// The coordinate that each array of bounds belongs to.
    bounded: BTreeMap<&'a str, &'a str>,
}

impl<'a> Dataset<'a> {
    /// From each array's path and metadata.
    pub fn new(arrays: impl IntoIterator<Item = (&'a str, &'a ArrayMetadata)>) -> Self {
        let mut dataset = Self {
            arrays: arrays.into_iter().collect(),
            groups: BTreeMap::new(),
            roles: BTreeMap::new(),
            coordinates: BTreeMap::new(),
            bounded: BTreeMap::new(),
        };
        let arrays = Vec::from_iter(dataset.arrays());
        // An array keeps the first role that it gets. rioxarray lists a grid mapping as a coordinate too.
        for &(path, array) in &arrays {
            if is_index(path, array) {
                dataset.roles.insert(path, Role::Index);
            }
        }
        for &(path, _) in &arrays {
            if let Some(bounds) = dataset.bounds(path) {
                dataset.roles.entry(bounds).or_insert(Role::Bounds);
                dataset.bounded.insert(bounds, path);
            }
            for mapping in dataset.grid_mappings(path) {
                dataset.roles.entry(mapping).or_insert(Role::GridMapping);
            }
        }
        for &(path, array) in &arrays {
            dataset.add_coordinates(parent(path), array.attributes());
            if array.dimension_names().contains(&Some(name(path))) {
                dataset.add_coordinate(path);
            }
        }
        dataset
    }

    /// Adds each group's path and attributes; the top group's path is empty. xarray lists there the coordinates
    /// that no variable names.
    pub fn with_groups(mut self, groups: impl IntoIterator<Item = (&'a str, &'a Attributes)>) -> Self {
        for (path, attributes) in groups {
            self.groups.insert(path, attributes);
            self.add_coordinates(path, attributes);
        }
        self
    }

    fn add_coordinates(&mut self, group: &str, attributes: &Attributes) {
        for path in self.named_in(group, attributes, "coordinates") {
            self.add_coordinate(path);
        }
    }

    fn add_coordinate(&mut self, path: &'a str) {
        let role = if self.arrays[path].shape().is_empty() { Role::Scalar } else { Role::Auxiliary };
        if *self.roles.entry(path).or_insert(role) != Role::Index {
            self.coordinates.entry(parent(path)).or_default().insert(path);
        }
    }

    /// Each array's path and metadata, in the order of the paths.
    pub fn arrays(&self) -> impl Iterator<Item = (&'a str, &'a ArrayMetadata)> + '_ {
        self.arrays.iter().map(|(&path, &array)| (path, array))
    }

    /// The paths of the arrays in a group, and in those below it.
    pub(crate) fn below(&self, group: &str) -> impl Iterator<Item = &'a str> + use<'a, '_> {
        let prefix = join(group, "");
        let from = self.arrays.range::<str, _>((Bound::Included(prefix.as_str()), Bound::Unbounded));
        from.map(|(&path, _)| path).take_while(move |path| path.starts_with(&prefix))
    }

    /// The array at a path.
    pub fn array(&self, path: &str) -> Option<&'a ArrayMetadata> {
        self.arrays.get(path).copied()
    }

    /// The attributes of the group at a path, if they were given.
    pub fn group(&self, path: &str) -> Option<&'a Attributes> {
        self.groups.get(path).copied()
    }

    /// What an array is to the others.
    pub fn role(&self, path: &str) -> Role {
        self.roles.get(path).copied().unwrap_or(Role::Data)
    }

    /// The index coordinate that labels a dimension for the array at `path`.
    pub fn index(&self, path: &str, dimension: &str) -> Option<&'a str> {
        self.resolve(parent(path), dimension).filter(|index| self.role(index) == Role::Index)
    }

    /// The bounds of a coordinate.
    pub fn bounds(&self, path: &str) -> Option<&'a str> {
        let attributes = self.array(path)?.attributes();
        let named = ["bounds", "climatology"].into_iter().find_map(|key| attributes.get(key)?.as_str())?;
        self.resolve(parent(path), named.trim()).filter(|&bounds| bounds != path)
    }

    /// The grid mappings of a variable: `crs`, or in CF's long form, `crs: x y wgs84: lat lon`.
    pub fn grid_mappings(&self, path: &str) -> Vec<&'a str> {
        let text = self.array(path).and_then(|array| array.attributes().get("grid_mapping")?.as_str());
        let text = text.unwrap_or_default();
        let names = text.split_whitespace().filter_map(|word| match text.contains(':') {
            true => word.strip_suffix(':'),
            false => Some(word),
        });
        names.filter_map(|name| self.resolve(parent(path), name)).filter(|&mapping| mapping != path).collect()
    }

    /// The arrays that come along with a variable, in the order of their paths: the coordinates that xarray
    /// gives it, their bounds, and its grid mappings.
    pub fn companions(&self, path: &str) -> Vec<&'a str> {
        let mut found = BTreeSet::new();
        let mut pending = self.referred_to(path);
        if let Some(array) = self.array(path) {
            // xarray gives a variable every coordinate of its group that has no other dimensions.
            let dimensions = array.dimension_names();
            let fits = |other: &&str| {
                label_dimensions(self.arrays[other])
                    .iter()
                    .all(|name| name.is_some() && dimensions.contains(name))
            };
            pending.extend(self.coordinates.get(parent(path)).into_iter().flatten().copied().filter(fits));
        }
        while let Some(next) = pending.pop() {
            if next != path && found.insert(next) {
                pending.extend(self.referred_to(next));
            }
        }
        found.into_iter().collect()
    }

    /// What an array's numbers mean. Bounds with no units or calendar of their own have their coordinate's.
    pub fn encoding(&self, path: &str) -> Option<Encoding> {
        let array = self.array(path)?;
        let Some(&coordinate) = self.bounded.get(path) else { return Some(Encoding::of(array)) };
        let mut attributes = array.attributes().clone();
        for key in ["units", "calendar"] {
            if let Some(value) = self.arrays[coordinate].attributes().get(key) {
                attributes.entry(key).or_insert_with(|| value.clone());
            }
        }
        Some(Encoding::with_attributes(array, &attributes))
    }

    /// The arrays that one names, by its dimensions or its attributes.
    fn referred_to(&self, path: &str) -> Vec<&'a str> {
        let Some(array) = self.array(path) else { return Vec::new() };
        let mut paths = self.named_in(parent(path), array.attributes(), "coordinates");
        paths.extend(array.dimension_names().into_iter().flatten().filter_map(|name| self.index(path, name)));
        paths.extend(self.bounds(path));
        paths.extend(self.grid_mappings(path));
        paths
    }

    /// The arrays that an attribute lists, between spaces or in a list.
    fn named_in(&self, group: &str, attributes: &Attributes, key: &str) -> Vec<&'a str> {
        let Some(value) = attributes.get(key) else { return Vec::new() };
        let names: Vec<&str> = match value.as_array() {
            Some(names) => names.iter().filter_map(|name| name.as_str()).collect(),
            None => value.as_str().unwrap_or_default().split_whitespace().collect(),
        };
        names.into_iter().filter_map(|name| self.resolve(group, name)).collect()
    }

    /// The array that a name, or an absolute or relative path, stands for in a group.
    fn resolve(&self, mut group: &str, reference: &str) -> Option<&'a str> {
        let existing = |path: &str| self.arrays.get_key_value(path).map(|(&path, _)| path);
        if let Some(absolute) = reference.strip_prefix('/') {
            return existing(absolute);
        }
        let mut relative = reference.strip_prefix("./").unwrap_or(reference);
        while let Some(rest) = relative.strip_prefix("../") {
            (group, relative) = (parent(group), rest);
        }
        loop {
            let found = existing(&join(group, relative));
            if found.is_some() || group.is_empty() || reference.contains('/') {
                return found;
            }
            group = parent(group);
        }
    }
}

/// The path of the group that holds a node.
pub(crate) fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(group, _)| group)
}

pub(crate) fn name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

pub(crate) fn join(group: &str, name: &str) -> String {
    if group.is_empty() { name.to_owned() } else { format!("{group}/{name}") }
}

/// An array's dimensions, without the one along which netCDF spells out text in single characters.
fn label_dimensions(array: &ArrayMetadata) -> Vec<Option<&str>> {
    let mut names = array.dimension_names();
    if names.len() > 1 && *array.data_type() == DataType::NullTerminatedBytes(1) {
        names.pop();
    }
    names
}

fn is_index(path: &str, array: &ArrayMetadata) -> bool {
    label_dimensions(array) == [Some(name(path))]
}
