//! The images of a hierarchy, and where their pixels lie.

use std::collections::BTreeMap;

use zarr_meta::json::Value as Json;
use zarr_meta::{ArrayMetadata, Attributes, NodeMetadata};

use super::{member, metadata, metadata_mut};
use crate::dataset::{name, parent};

/// Every multiscale image of a hierarchy. An image comes before its labels.
#[derive(Debug)]
pub struct Images {
    pub(super) all: Vec<Image>,
    /// By an array's path, the numbers of its image and of its level.
    levels: BTreeMap<String, (usize, usize)>,
}

/// One entry of a group's `multiscales`.
#[derive(Debug)]
pub struct Image {
    /// The path of its group.
    pub group: String,
    /// Whether its values name objects.
    pub is_label: bool,
    /// For labels, the number of their image.
    pub labelled: Option<usize>,
    /// Its place in `multiscales`.
    pub(super) nth: usize,
    pub(super) axes: Vec<Axis>,
    /// Those that exist, the finest first. There is at least one.
    pub(super) levels: Vec<Level>,
    /// What applies to every level, after its own.
    pub(super) outer: Placement,
    channels: Vec<Option<String>>,
}

#[derive(Debug)]
pub(super) struct Axis {
    pub(super) name: String,
    pub(super) kind: AxisKind,
    pub(super) unit: Option<String>,
}

/// In the order that an image's axes must have.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum AxisKind {
    Time,
    Channel,
    Other,
    Space,
}

#[derive(Debug)]
pub(super) struct Level {
    pub(super) path: String,
    /// Its place in `datasets`.
    pub(super) nth: usize,
    pub(super) shape: Vec<u64>,
    /// `None` unless it is placed by one scale and at most one translation.
    pub(super) placement: Option<Placement>,
}

/// On each axis, pixel `i` lies at `i * scale + translation`.
#[derive(Debug, Clone)]
pub(super) struct Placement {
    pub(super) scale: Vec<f64>,
    pub(super) translation: Vec<f64>,
}

/// What the pixels along one axis of an image stand for.
#[derive(Debug, Clone, PartialEq)]
pub enum Positions {
    /// Places or times.
    Regular {
        /// The centre of the first pixel.
        first: f64,
        /// From one pixel to the next; above 0.
        step: f64,
        /// As the image spells it.
        unit: Option<String>,
    },
    /// The label of each channel that has one.
    Names(Vec<Option<String>>),
}

impl Images {
    /// From nodes by path, each before those below it.
    pub fn new(nodes: &[(String, NodeMetadata)]) -> Self {
        let mut arrays = BTreeMap::new();
        for (path, node) in nodes {
            if let NodeMetadata::Array(array) = node {
                arrays.insert(path.as_str(), array);
            }
        }
        let (mut all, mut levels, mut by_group) = (Vec::new(), BTreeMap::new(), BTreeMap::new());
        for (path, node) in nodes.iter().filter(|(_, node)| matches!(node, NodeMetadata::Group(_))) {
            let ome = metadata(node.attributes());
            for nth in 0..ome.get("multiscales").and_then(Json::as_array).map_or(0, Vec::len) {
                let Some(mut image) = Image::read(path, ome, nth, &arrays) else { continue };
                if let Some(list) = folders_above(path).find(|folder| name(folder) == "labels") {
                    image.is_label = true;
                    image.labelled = by_group.get(parent(list)).copied();
                }
                for (number, level) in image.levels.iter().enumerate() {
                    levels.entry(level.path.clone()).or_insert((all.len(), number));
                }
                by_group.entry(path.as_str()).or_insert(all.len());
                all.push(image);
            }
        }
        Self { all, levels }
    }

    /// The images, by number.
    pub fn all(&self) -> &[Image] {
        &self.all
    }

    /// Whether an array is a level of an image.
    pub fn has_level(&self, path: &str) -> bool {
        self.levels.contains_key(path)
    }

    /// Whether an array is a level of labels that lie below the root.
    pub fn is_label_of_an_image(&self, path: &str) -> bool {
        let image = self.levels.get(path).map(|&(image, _)| &self.all[image]);
        image.is_some_and(|image| image.is_label && !image.group.is_empty())
    }

    /// What the pixels of a level stand for along a dimension, if its image says.
    pub fn positions(&self, path: &str, dimension: &str) -> Option<Positions> {
        let &(image, level) = self.levels.get(path)?;
        let (image, level) = (&self.all[image], &self.all[image].levels[level]);
        let axis = image.axis(dimension)?;
        if image.axes[axis].kind == AxisKind::Channel {
            let is_named = image.channels.len() as u64 == level.shape[axis];
            return is_named.then(|| Positions::Names(image.channels.clone()));
        }
        let placement = level.placement.as_ref()?.then(&image.outer);
        let unit = image.axes[axis].unit.clone();
        Some(Positions::Regular { first: placement.translation[axis], step: placement.scale[axis], unit })
    }
}

/// The groups above a node, the nearest first, without the root.
fn folders_above(path: &str) -> impl Iterator<Item = &str> {
    path.rmatch_indices('/').map(|(end, _)| &path[..end])
}

impl Image {
    fn read(
        group: &str,
        ome: &Attributes,
        nth: usize,
        arrays: &BTreeMap<&str, &ArrayMetadata>,
    ) -> Option<Self> {
        let pyramid = &ome["multiscales"][nth];
        let mut levels = Vec::new();
        for (nth, dataset) in pyramid["datasets"].as_array()?.iter().enumerate() {
            let path = member(group, dataset["path"].as_str()?);
            let Some(array) = arrays.get(path.as_str()) else { continue };
            let placement = Placement::read(&dataset["coordinateTransformations"], array.shape().len());
            levels.push(Level { path, nth, shape: array.shape().to_vec(), placement });
        }
        let names = arrays[levels.first()?.path.as_str()].dimension_names();
        if levels.iter().any(|level| level.shape.len() != names.len()) {
            return None;
        }
        let axes = names.iter().enumerate().map(|(at, known)| Axis::read(&pyramid["axes"][at], *known));
        let outer = Placement::read(&pyramid["coordinateTransformations"], names.len());
        let channels = ome.get("omero").and_then(|omero| omero["channels"].as_array()).into_iter().flatten();
        Some(Self {
            group: group.to_owned(),
            is_label: ome.contains_key("image-label"),
            labelled: None,
            nth,
            axes: axes.collect(),
            levels,
            outer: outer.unwrap_or_else(|| Placement::identity(names.len())),
            channels: channels.map(|channel| channel["label"].as_str().map(str::to_owned)).collect(),
        })
    }

    /// The path of its finest level.
    pub fn finest(&self) -> &str {
        &self.levels[0].path
    }

    /// The paths of its other levels.
    pub fn coarser(&self) -> impl Iterator<Item = &str> {
        self.levels[1..].iter().map(|level| level.path.as_str())
    }

    pub(super) fn axis(&self, name: &str) -> Option<usize> {
        self.axes.iter().position(|axis| axis.name == name && !name.is_empty())
    }

    /// Its entry in the attributes that it was read from.
    pub(super) fn entry<'a>(&self, attributes: &'a mut Attributes) -> &'a mut Json {
        &mut metadata_mut(attributes)["multiscales"][self.nth]
    }
}

impl Axis {
    /// Before version 0.4 an axis is a bare name, or isn't listed.
    fn read(entry: &Json, dimension: Option<&str>) -> Self {
        let name = entry["name"].as_str().or(entry.as_str()).or(dimension).unwrap_or_default();
        let kind = match entry["type"].as_str() {
            Some("time") => AxisKind::Time,
            Some("channel") => AxisKind::Channel,
            Some("space") => AxisKind::Space,
            Some(_) => AxisKind::Other,
            None => AxisKind::by_name(name).unwrap_or(AxisKind::Other),
        };
        Self { name: name.to_owned(), kind, unit: entry["unit"].as_str().map(str::to_owned) }
    }
}

impl AxisKind {
    pub(super) fn by_name(name: &str) -> Option<Self> {
        match &*name.to_lowercase() {
            "t" | "time" => Some(Self::Time),
            "c" | "channel" | "band" => Some(Self::Channel),
            "z" | "y" | "x" => Some(Self::Space),
            _ => None,
        }
    }
}

impl Placement {
    pub(super) fn identity(rank: usize) -> Self {
        Self { scale: vec![1.0; rank], translation: vec![0.0; rank] }
    }

    fn read(transformations: &Json, rank: usize) -> Option<Self> {
        let numbers = |step: &Json, kind: &str| {
            let numbers: Vec<_> = step[kind].as_array()?.iter().map(Json::as_f64).collect::<Option<_>>()?;
            (step["type"] == kind && numbers.len() == rank).then_some(numbers)
        };
        let (scale, translation) = match transformations.as_array()?.as_slice() {
            // Later versions name the spaces that a transformation joins, and allow no translation beside it.
            [scale, ..] if scale.get("output").is_some() => return None,
            [scale] => (numbers(scale, "scale")?, vec![0.0; rank]),
            [scale, translation] => (numbers(scale, "scale")?, numbers(translation, "translation")?),
            _ => return None,
        };
        scale.iter().all(|&step| step > 0.0 && step.is_finite()).then_some(Self { scale, translation })
    }

    pub(super) fn then(&self, outer: &Self) -> Self {
        let axes = 0..self.scale.len();
        Self {
            scale: axes.clone().map(|axis| self.scale[axis] * outer.scale[axis]).collect(),
            translation: axes
                .map(|axis| self.translation[axis] * outer.scale[axis] + outer.translation[axis])
                .collect(),
        }
    }

    pub(super) fn to_json(&self) -> Json {
        zarr_meta::json::json!([
            { "type": "scale", "scale": self.scale },
            { "type": "translation", "translation": self.translation },
        ])
    }
}
