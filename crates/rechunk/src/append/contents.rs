//! The two sides of an append, as the check that data fits reads them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use zarr_array::driver::lock;
use zarr_array::{Array, Node};
use zarr_dataset::fit::{Contents, Elements};
use zarr_dataset::{Encoding, Value};
use zarr_meta::{ArrayMetadata, GroupMetadata, NodeMetadata, Region};

use crate::source::{ArraySource, Opening, Origin};
use crate::spec::Spec;
use crate::{Error, Result};

/// The target as it is stored, or the source as it has been shaped.
pub(super) struct Side {
    root: Node,
    /// By path from the root.
    pub(super) arrays: BTreeMap<String, ArrayMetadata>,
    pub(super) groups: BTreeMap<String, GroupMetadata>,
    sources: BTreeMap<String, Arc<dyn ArraySource>>,
    /// The version that each source had before it was first read.
    versions: Mutex<BTreeMap<String, u64>>,
}

/// Sources that decided where an append goes, each with the version that it had then.
#[derive(Debug, Default)]
pub(crate) struct Consulted(Vec<(Arc<dyn ArraySource>, u64)>);

fn version(source: &dyn ArraySource) -> Result<u64> {
    let opening = Opening::whole(source);
    if opening.region.is_void() { Ok(0) } else { Ok(source.open(&opening)?.version(&opening.region)) }
}

impl Consulted {
    pub(super) fn check_unchanged(&self) -> Result<()> {
        for (source, known) in &self.0 {
            if version(&**source)? != *known {
                return Err(Error::source_changed(source.describe(), "its chunks have changed"));
            }
        }
        Ok(())
    }
}

impl Side {
    fn new(root: Node, nodes: impl IntoIterator<Item = (String, NodeMetadata)>) -> Self {
        let (mut arrays, mut groups) = (BTreeMap::new(), BTreeMap::new());
        for (path, node) in nodes {
            match node {
                NodeMetadata::Array(array) => drop(arrays.insert(path, array)),
                NodeMetadata::Group(group) => drop(groups.insert(path, group)),
            }
        }
        Self { root, arrays, groups, sources: BTreeMap::new(), versions: Mutex::default() }
    }

    /// Each array's own metadata counts, and not the consolidated, which a stopped append leaves behind.
    pub(super) fn stored(root: Node) -> Result<Self> {
        let mut nodes = vec![(String::new(), root.metadata())];
        if let Node::Group(group) = &root {
            nodes.extend(group.descendants()?.into_iter().map(|(path, node)| (path, node.metadata())));
        }
        Ok(Self::new(root, nodes))
    }

    pub(super) fn shaped(spec: &Spec, origin: &Arc<dyn Origin>) -> Result<Self> {
        let mut side = Self::new(spec.values(origin).into_node()?, spec.nodes.iter().cloned());
        side.sources = spec.arrays.iter().map(|array| (array.path.clone(), array.source.clone())).collect();
        Ok(side)
    }

    /// Lets a lone array without dimension names be appended to by the number of an axis.
    pub(super) fn name_axes_by_number(&mut self) -> Result<()> {
        if let Some(array) = self.arrays.get_mut("")
            && array.dimension_names().iter().all(Option::is_none)
        {
            let names = (0..array.shape().len()).map(|axis| Some(axis.to_string())).collect();
            *array = array.clone().with_dimension_names(names)?;
        }
        Ok(())
    }

    pub(super) fn encoding(&self, path: &str) -> Encoding {
        self.dataset().encoding(path).unwrap_or_else(|| Encoding::of(&self.arrays[path]))
    }

    /// Some elements of an array of one dimension, as `encoding` reads them.
    pub(super) fn labels(
        &self,
        path: &str,
        steps: std::ops::Range<u64>,
        encoding: &Encoding,
    ) -> Result<Vec<Value>> {
        let labels = match self.read(path, Region::from_iter([steps]))? {
            Elements::Packed(packed) => encoding.decode_all(&packed),
            Elements::Items(items) => items.iter().map(|item| encoding.decode(item)).collect(),
        };
        labels.map_err(|cause| Error::Invalid(format!("{}: {cause}", self.describe(path))))
    }

    pub(super) fn consulted(&self) -> Consulted {
        let versions = lock(&self.versions);
        Consulted(versions.iter().map(|(path, &version)| (self.sources[path].clone(), version)).collect())
    }

    fn array(&self, path: &str) -> Result<Array> {
        Ok(match &self.root {
            Node::Array(array) => array.clone(),
            Node::Group(group) => group.array(path)?,
        })
    }
}

impl Contents for Side {
    type Error = Error;

    fn dataset(&self) -> zarr_dataset::Dataset<'_> {
        let arrays = self.arrays.iter().map(|(path, array)| (path.as_str(), array));
        let groups = self.groups.iter().map(|(path, group)| (path.as_str(), group.attributes()));
        zarr_dataset::Dataset::new(arrays).with_groups(groups)
    }

    fn describe(&self, path: &str) -> String {
        self.root.store().describe(&zarr_array::store::join_key(self.root.path(), path))
    }

    fn read(&self, path: &str, region: Region) -> Result<Elements> {
        if let Some(source) = self.sources.get(path)
            && !lock(&self.versions).contains_key(path)
        {
            let version = version(&**source)?;
            lock(&self.versions).insert(path.to_owned(), version);
        }
        let values = self.array(path)?.read_raw(region)?;
        Ok(match values.as_packed() {
            Some(packed) => Elements::Packed(packed.to_vec()),
            None => Elements::Items(values.iter().map(<[u8]>::to_vec).collect()),
        })
    }
}
