//! All that a copy of a hierarchy must do otherwise than its source, with the warnings that go with it.

use std::collections::BTreeMap;

use zarr_meta::{ArrayMetadata, ChunkLayout, CodecSpec, GroupMetadata, NodeMetadata, Region};

use super::crop::Crop;
use super::lossy::{Spared, without_harm};
use super::variants::VariantArrays;
use crate::Dataset;

/// A copy, as it was asked for.
pub struct Request<'a> {
    /// The source's nodes, by path. An array that is copied by itself has the empty path.
    pub nodes: &'a [(String, NodeMetadata)],
    /// For each array's path, the box that is copied and the layout that it gets.
    pub arrays: BTreeMap<&'a str, (&'a Region, &'a ChunkLayout)>,
    /// The dimensions of which a list is picked. Their boxes give only the length.
    pub listed: Vec<&'a str>,
    /// For each array that codecs were asked for: its path, its metadata with the type that it gets, the codecs,
    /// and whether they were chosen for that very array.
    pub codecs: Vec<(&'a str, &'a ArrayMetadata, &'a [CodecSpec], bool)>,
    /// A node as a message names it.
    pub describe: &'a dyn Fn(&str) -> String,
    /// Whether the values of an index coordinate ascend.
    pub ascends: &'a dyn Fn(&str) -> Option<bool>,
}

/// What follows from a [`Request`]. Nodes and codecs that aren't listed stay as they are.
#[derive(Debug, Default)]
pub struct Changes {
    /// The source's arrays, with attributes that have followed the selection.
    pub arrays: BTreeMap<String, ArrayMetadata>,
    /// The source's groups, likewise.
    pub groups: BTreeMap<String, GroupMetadata>,
    /// The codecs for arrays that those asked for would harm.
    pub codecs: BTreeMap<String, Vec<CodecSpec>>,
    /// The indexes of variants that go stale, and can be rebuilt.
    pub indexes: Vec<VariantArrays>,
    /// What the user should know, each with its cure.
    pub warnings: Vec<String>,
}

impl Request<'_> {
    /// What the copy needs so that it means what its source meant.
    pub fn changes(&self) -> Changes {
        let (mut arrays, mut groups) = (Vec::new(), Vec::new());
        for (path, node) in self.nodes {
            match node {
                NodeMetadata::Array(array) => arrays.push((path.as_str(), array)),
                NodeMetadata::Group(group) => groups.push((path.as_str(), group.attributes())),
            }
        }
        let dataset = Dataset::new(arrays).with_groups(groups);
        let mut changes = Changes::default();
        self.follow_selection(&dataset, &mut changes);
        self.choose_codecs(&dataset, &mut changes);
        self.find_stale_indexes(&dataset, &mut changes);
        changes
    }

    fn follow_selection(&self, dataset: &Dataset, changes: &mut Changes) {
        let crop =
            Crop::new(dataset, self.arrays.iter().map(|(&path, &(region, _))| (path, region)), self.ascends);
        let crop = crop.with_listed(&self.listed);
        if crop.is_whole() {
            return;
        }
        let mut stale: BTreeMap<_, Vec<&str>> = BTreeMap::new();
        for (path, node) in self.nodes {
            let mut copy = node.clone();
            let keys = match &mut copy {
                NodeMetadata::Array(array) => crop.adjust_array(path, array.attributes_mut()),
                NodeMetadata::Group(group) => crop.adjust_group(path, group),
            };
            if !keys.is_empty() {
                stale.entry(keys).or_default().push(path);
            }
            match copy {
                _ if copy == *node => {}
                NodeMetadata::Array(array) => drop(changes.arrays.insert(path.clone(), array)),
                NodeMetadata::Group(group) => drop(changes.groups.insert(path.clone(), group)),
            }
        }
        for (keys, paths) in stale {
            changes.warnings.push(format!(
                "{}: zgrid can't make {} follow the selection, so the copy is placed as the whole source was; \
                 correct that in the copy, or select on other axes",
                self.list(&paths),
                keys.join(" and "),
            ));
        }
    }

    fn choose_codecs(&self, dataset: &Dataset, changes: &mut Changes) {
        let mut spared: BTreeMap<_, Vec<&str>> = BTreeMap::new();
        for &(path, array, asked, is_named) in &self.codecs {
            let role = (!is_named).then(|| dataset.role(path));
            if let (codecs, Some(reason)) = without_harm(array, role, asked) {
                changes.codecs.insert(path.to_owned(), codecs);
                spared.entry(reason).or_default().push(path);
            }
        }
        for (reason, paths) in spared {
            let why = match reason {
                Spared::NotData => continue,
                Spared::NotFloat => "it is for plain floats; to use it anyway, copy the array by itself",
                Spared::Mask => {
                    "it could turn the fill value into data; to use it, mark missing values with NaN"
                }
                Spared::Nan => {
                    "it has no NaN for missing values; if there are none, copy the array by itself"
                }
            };
            changes
                .warnings
                .push(format!("{}: the lossy part of --codec is left out, as {why}", self.list(&paths)));
        }
    }

    fn find_stale_indexes(&self, dataset: &Dataset, changes: &mut Changes) {
        for variants in VariantArrays::find(dataset) {
            let position = variants.position.as_str();
            let Some((source, &(region, layout))) = dataset.array(position).zip(self.arrays.get(position))
            else {
                continue;
            };
            let is_whole = *region == Region::whole(source.shape());
            if is_whole && layout.read_chunk_sizes() == source.layout().read_chunk_sizes() {
                continue;
            }
            if variants.contig_and_length.is_some() {
                changes.indexes.push(variants);
            } else {
                changes.warnings.push(format!(
                    "{} lists the source's chunks of variants, and can't be rebuilt without variant_contig and \
                     variant_length, so queries by region will go wrong; keep the variants and their chunks",
                    (self.describe)(&variants.index)
                ));
            }
        }
    }

    /// The first few of some nodes.
    fn list(&self, paths: &[&str]) -> String {
        const SHOWN: usize = 3;
        let shown = Vec::from_iter(paths.iter().take(SHOWN).map(|path| (self.describe)(path))).join(", ");
        if paths.len() > SHOWN { format!("{shown} and {} more", paths.len() - SHOWN) } else { shown }
    }
}
