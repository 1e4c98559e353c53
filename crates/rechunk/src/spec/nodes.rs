//! The target's metadata, from the source's and the options.

use std::collections::BTreeMap;

use zarr_codecs::Chain;
use zarr_dataset::copy::Changes;
use zarr_dataset::ome::Images;
use zarr_meta::{
    ArrayMetadata, ChunkKeyEncoding, ChunkLayout, CodecSpec, IndexLocation, NodeMetadata, Region, ZarrFormat,
    adapt_ome,
};

use super::array::{ArraySpec, Draft, Nodes};
use super::layout::layouts;
use super::options::Options;
use super::picks::{self, Picker, Picks};
use super::shaping::Shaper;
use super::steps::Steps;
use super::{images, levels, meaning};
use crate::source::{Origin, SourceNode};
use crate::{Error, Result};

/// What a job is to write.
#[derive(Debug)]
pub(crate) struct Spec {
    /// The target's nodes, the root first.
    pub(crate) nodes: Nodes,
    /// Its arrays, in the same order.
    pub(crate) arrays: Vec<ArraySpec>,
    pub(crate) warnings: Vec<String>,
}

impl Spec {
    /// With `consolidates`, groups that have a summary get one in the target too.
    pub(crate) fn resolve(
        found: BTreeMap<String, Result<SourceNode>>,
        origin: &dyn Origin,
        options: &Options,
        consolidates: bool,
    ) -> Result<Self> {
        let sources =
            found.into_iter().map(|(path, node)| Ok((path, node?))).collect::<Result<BTreeMap<_, _>>>()?;
        let mut nodes: Nodes = sources.iter().map(|(path, node)| (path.clone(), node.metadata())).collect();
        adapt_ome(nodes.iter_mut().map(|(path, node)| (path.as_str(), node)), options.format);
        let (mut arrays, mut changes) = array_specs(&nodes, &sources, origin, options)?;
        for stale in &changes.indexes {
            meaning::replace_index(stale, &mut arrays, &sources)?;
        }
        for (path, node) in &mut nodes {
            if let Some(group) = changes.groups.remove(path) {
                *node = group.into();
            }
        }
        changes.warnings.extend(images::follow_selection(&mut nodes, &arrays, origin));
        levels::build(&mut nodes, &mut arrays, origin, options)?;
        let nodes = target_nodes(nodes, &arrays, options.format, consolidates);
        let mut warnings = images::warnings(origin, &nodes, &arrays);
        warnings.append(&mut changes.warnings);
        Ok(Self { nodes, arrays, warnings })
    }
}

fn array_specs(
    nodes: &Nodes,
    sources: &BTreeMap<String, SourceNode>,
    origin: &dyn Origin,
    options: &Options,
) -> Result<(Vec<ArraySpec>, Changes)> {
    let (mut arrays, mut groups) = (Vec::new(), Vec::new());
    for (path, node) in nodes {
        match node {
            NodeMetadata::Array(array) => arrays.push((path.as_str(), array)),
            NodeMetadata::Group(group) => groups.push((path.as_str(), group.attributes())),
        }
    }
    let dataset = zarr_dataset::Dataset::new(arrays).with_groups(groups);
    let (drafts, warnings) = drafts(&dataset, &Images::new(nodes), sources, origin, options)?;
    let mut changes = meaning::changes(nodes, &drafts, sources, origin);
    changes.warnings.extend(warnings);
    let sources = sources.values().filter_map(|node| match node {
        SourceNode::Array(source) => Some(source),
        SourceNode::Group(_) => None,
    });
    let mut specs = Vec::new();
    for (draft, source) in drafts.into_iter().zip(sources) {
        let Draft { path, original, selection, steps, layout, codecs: asked, .. } = draft;
        let codecs = changes.codecs.get(path).cloned().or(asked.map(|(codecs, _)| codecs.to_vec()));
        let shaped = steps.metadata(changes.arrays.get(path).unwrap_or(original).clone());
        let target = shaped.and_then(|shaped| target_of(&shaped, layout, codecs, options));
        let target = target.map_err(|cause| cannot_hold(origin, path, cause))?;
        // An unknown codec is no obstacle where no chunk has to be decoded.
        let keeps_chunks =
            steps.is_empty() && source.has_raw_chunks() && original.has_same_chunks_as(&target);
        if !keeps_chunks {
            source.check_codecs()?;
        }
        let is_lossy =
            Chain::for_array(&target).is_ok_and(|chain| !chain.is_lossless() && !chain.is_variable());
        specs.push(ArraySpec {
            path: path.to_owned(),
            original: original.clone(),
            source: steps.source(source, &selection)?,
            selection,
            steps,
            target,
            keeps_chunks,
            checks_values: is_lossy && asked.is_none(),
            is_derived: false,
            tail: None,
            level: None,
        });
    }
    Ok((specs, changes))
}

/// Decides the values and the layout of each array, and gives the warnings that go with that.
fn drafts<'a>(
    dataset: &'a zarr_dataset::Dataset<'a>,
    images: &Images,
    sources: &'a BTreeMap<String, SourceNode>,
    origin: &'a dyn Origin,
    options: &'a Options,
) -> Result<(Vec<Draft<'a>>, Vec<String>)> {
    let mut picker = Picker::new(dataset, images, sources, origin, options)?;
    let mut levels = picks::of_images(images, dataset, &mut picker)?;
    let mut shaper = Shaper::new(dataset, images, origin, options)?;
    let mut drafts = Vec::new();
    for (path, original) in dataset.arrays() {
        let Picks { region: selection, lists } =
            levels.remove(path).map_or_else(|| picker.picks(path, original), Ok)?;
        let steps = Steps {
            lists,
            conversions: shaper.conversions(path, original)?,
            order: shaper.order(path, original)?,
        };
        let shaped = steps.metadata(original.clone()).map_err(|cause| cannot_hold(origin, path, cause))?;
        let (picked, layout, codecs) =
            (steps.picked(&selection), shaped.layout().clone(), shaper.codecs(path));
        drafts.push(Draft { path, original, selection, picked, steps, shaped, layout, codecs });
    }
    let regions =
        Vec::from_iter(drafts.iter().map(|draft| Region::from_iter(draft.steps.turned(&draft.picked))));
    let members = Vec::from_iter(
        drafts.iter().zip(&regions).map(|(draft, region)| (draft.path, &draft.shaped, region)),
    );
    let layouts = layouts(&members, &shaper.wishes()?, dataset.array("").is_none())?;
    drafts.iter_mut().zip(layouts).for_each(|(draft, layout)| draft.layout = layout);

    let emptied = drafts.iter().find_map(|draft| picks::emptied(draft.original, &draft.selection));
    let warnings = emptied.into_iter().chain(shaper.warnings(&drafts)).collect();
    Ok((drafts, warnings))
}

fn cannot_hold(origin: &dyn Origin, path: &str, cause: zarr_meta::Error) -> Error {
    Error::Invalid(format!("{}: the target can't hold this array: {cause}", origin.describe(path)))
}

/// The source's nodes, as the target has them.
fn target_nodes(mut nodes: Nodes, arrays: &[ArraySpec], format: ZarrFormat, consolidates: bool) -> Nodes {
    let (mut targets, mut summarised) = (arrays.iter(), Vec::new());
    for (at, (_, node)) in nodes.iter_mut().enumerate() {
        if let NodeMetadata::Group(group) = node {
            summarised.extend((consolidates && group.is_consolidated()).then_some(at));
            *group = group.clone().into_format(format);
        } else if let Some(array) = targets.next() {
            *node = array.target.clone().into();
        }
    }
    for at in summarised {
        let (above, later) = nodes.split_at_mut(at + 1);
        if let (path, NodeMetadata::Group(group)) = &mut above[at] {
            let prefix = if path.is_empty() { String::new() } else { format!("{path}/") };
            group.consolidate(
                later.iter().filter_map(|(path, node)| Some((path.strip_prefix(&prefix)?, node))),
            );
        }
    }
    nodes
}

fn target_of(
    source: &ArrayMetadata,
    layout: ChunkLayout,
    codecs: Option<Vec<CodecSpec>>,
    options: &Options,
) -> zarr_meta::Result<ArrayMetadata> {
    // Whichever of the two is v3 can express all that the other can.
    let mut array = source.clone();
    if (source.format(), options.format) == (ZarrFormat::V2, ZarrFormat::V3) {
        array = array.into_format(ZarrFormat::V3)?.with_key_encoding(ChunkKeyEncoding::DEFAULT)?;
    }
    let codecs = codecs.unwrap_or_else(|| array.codecs_for_copy(&layout, options.format));
    array.with_encoding(layout, codecs, IndexLocation::End)?.into_format(options.format)
}
