//! The target's metadata, from the source's and the options.

use std::collections::BTreeMap;

use zarr_array::Selection;
use zarr_codecs::Chain;
use zarr_dataset::copy::Changes;
use zarr_meta::{
    ArrayMetadata, ChunkKeyEncoding, ChunkLayout, CodecSpec, IndexLocation, NodeMetadata, ZarrFormat,
    adapt_ome, text,
};

use super::array::{ArraySpec, Nodes};
use super::layout::{target_layout, target_layouts};
use super::options::Options;
use super::{images, meaning};
use crate::source::{Origin, Selected, SourceNode};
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
    let place = |path: &str| origin.describe(path);
    let is_group = matches!(sources.get(""), Some(SourceNode::Group(_)));
    let arrays = nodes.iter().filter_map(|(path, node)| match node {
        NodeMetadata::Array(array) => Some((path.as_str(), array)),
        NodeMetadata::Group(_) => None,
    });
    let arrays: Vec<_> = arrays.collect();
    if is_group {
        check_names(&options.selection, &arrays, &place(""))?;
    }
    let select = |&(path, array): &(&str, &ArrayMetadata)| {
        let selection = options.selection.clone();
        let selection = if is_group { selection.restricted_to(&array.dimension_names()) } else { selection };
        let selected =
            selection.resolve(array).map_err(|cause| Error::Invalid(format!("{}: {cause}", place(path))))?;
        let problem = "a rechunk copies one box; select ranges without steps, lists or masks";
        selected.as_region().ok_or_else(|| Error::Invalid(format!("{}: {problem}", place(path))))
    };
    let selections = arrays.iter().map(select).collect::<Result<Vec<_>>>()?;
    let members: Vec<_> =
        arrays.iter().zip(&selections).map(|(&(path, array), region)| (path, array, region)).collect();
    let (chunks, shards) = (options.chunks.as_ref(), options.shards.as_ref());
    let layouts = match members[..] {
        [(_, array, region)] if !is_group => vec![target_layout(array, region, chunks, shards)?],
        _ => target_layouts(&members, chunks, shards, options.append.as_deref())?,
    };
    let boxes =
        members.iter().zip(&layouts).map(|(&(path, _, selection), layout)| (path, (selection, layout)));
    let changes = meaning::changes(nodes, boxes, sources, origin, options);
    let sources = sources.values().filter_map(|node| match node {
        SourceNode::Array(source) => Some(source),
        SourceNode::Group(_) => None,
    });
    let mut specs = Vec::new();
    for (((path, original, selection), layout), source) in members.into_iter().zip(layouts).zip(sources) {
        let codecs = changes.codecs.get(path).or(options.codecs.as_ref()).cloned();
        let target = target_of(changes.arrays.get(path).unwrap_or(original), layout, codecs, options)
            .map_err(|cause| {
                Error::Invalid(format!("{}: the target can't hold this array: {cause}", place(path)))
            })?;
        // An unknown codec is no obstacle where no chunk has to be decoded.
        let keeps_chunks = source.has_raw_chunks() && original.has_same_chunks_as(&target);
        if !keeps_chunks {
            source.check_codecs()?;
        }
        let is_lossy =
            Chain::for_array(&target).is_ok_and(|chain| !chain.is_lossless() && !chain.is_variable());
        specs.push(ArraySpec {
            path: path.to_owned(),
            original: original.clone(),
            selection: selection.clone(),
            source: Selected::wrap(source.clone(), selection)?,
            target,
            keeps_chunks,
            checks_values: is_lossy && options.codecs.is_none(),
            is_derived: false,
            tail: None,
        });
    }
    Ok((specs, changes))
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

/// A selection in a group goes by names, and a misspelt one would otherwise select everything.
fn check_names(selection: &Selection, arrays: &[(&str, &ArrayMetadata)], place: &str) -> Result<()> {
    let known: Vec<_> = arrays.iter().flat_map(|(_, array)| array.dimension_names()).flatten().collect();
    let problem = match selection.dimensions().find(|name| !known.contains(name)) {
        Some(name) => {
            let hint =
                text::closest(name, known).map_or(String::new(), |near| format!("; did you mean {near:?}?"));
            format!("no array has a dimension {name:?}{hint}")
        }
        None if selection.clone().restricted_to(&[]) == Selection::all() => return Ok(()),
        None => "in a group, select by dimension name, as in time=0:24".into(),
    };
    Err(Error::Invalid(format!("{place}: {problem}")))
}
