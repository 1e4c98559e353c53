//! Adds the levels of each image to a job's arrays.

use std::collections::BTreeSet;
use std::sync::Arc;

use zarr_dataset::Encoding;
use zarr_dataset::ome::{self, Growth, Image, Images};
use zarr_meta::{
    ArrayMetadata, ChunkGrid, ChunkKeyEncoding, ChunkLayout, GroupMetadata, IndexLocation, NodeMetadata,
    Region, ZarrFormat,
};

use super::array::{ArraySpec, LevelOf, Nodes};
use super::options::Options;
use super::pyramid::{Levels, PyramidOptions};
use super::steps::Steps;
use crate::source::{Downsample, Origin, Pyramid};
use crate::{Error, Result};

/// `nodes` and `arrays` are in the order of their paths, and stay so.
pub(super) fn build(
    nodes: &mut Nodes,
    arrays: &mut Vec<ArraySpec>,
    origin: &dyn Origin,
    Options { pyramid: options, append, .. }: &Options,
) -> Result<()> {
    options.check()?;
    let Some(levels) = options.levels else { return Ok(()) };
    if append.is_some() {
        return Err(Error::Invalid(
            "an append can't build levels; append first, and then copy with --levels".into(),
        ));
    }
    let refuse =
        |path: &str, problem: String| Error::Invalid(format!("{}: {problem}", origin.describe(path)));
    if let [array] = &mut arrays[..]
        && array.path.is_empty()
    {
        *nodes = as_image(array).map_err(|problem| refuse("", problem))?;
    }
    let targets = nodes.iter_mut().filter(|(_, node)| matches!(node, NodeMetadata::Array(_)));
    for ((_, node), array) in targets.zip(arrays.iter()) {
        *node = array.target.clone().into();
    }
    let images = Images::new(nodes);
    if images.all().is_empty() {
        let problem =
            "this group has no OME-Zarr image to build levels for; name one of its arrays as the source";
        return Err(refuse("", problem.into()));
    }
    let old: BTreeSet<_> = images.all().iter().flat_map(Image::coarser).collect();
    nodes.retain(|(path, _)| !old.contains(path.as_str()));
    arrays.retain(|array| !old.contains(array.path.as_str()));

    let (mut all_steps, mut added) = (Vec::<Vec<Vec<u64>>>::new(), Vec::new());
    for image in images.all() {
        let failed = |problem: String| refuse(&image.group, problem);
        let finest = arrays.binary_search_by(|array| array.path.as_str().cmp(image.finest()));
        let group = nodes.binary_search_by(|(path, _)| path.cmp(&image.group));
        let (Ok(finest), Ok(group)) = (finest, group) else {
            return Err(failed(
                "its finest level is a coarser one of another image; copy it by itself".into(),
            ));
        };
        let finest = &mut arrays[finest];
        let method = method_for(image, finest, options).map_err(failed)?;
        let steps = match image.labelled {
            Some(labelled) => image.steps_like(&images.all()[labelled], &all_steps[labelled]),
            None => {
                let count = if let Levels::Count(count) = levels { Some(count) } else { None };
                let factors = options.factors.as_ref().map(|factors| &factors.0[..]);
                let chunk = &finest.target.layout().read_grid().max_chunk_shape();
                image.steps(Growth { count, factors, chunk }).map_err(|cause| failed(cause.to_string()))?
            }
        };
        let (attributes, is_centred) = (nodes[group].1.attributes_mut(), method != Downsample::Nearest);
        let paths = image.list_levels(attributes, &steps, &method.to_string(), is_centred);
        let paths = paths.map_err(|cause| failed(cause.to_string()))?;
        added.extend(levels_of(finest, paths, &steps, method)?);
        all_steps.push(steps);
    }

    nodes.extend(added.iter().map(|level| (level.path.clone(), level.target.clone().into())));
    nodes.sort_by(|one, other| one.0.cmp(&other.0));
    if let Some(pair) = nodes.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        return Err(refuse(
            &pair[0].0,
            "a new level needs this name; leave this node out with --drop-vars".into(),
        ));
    }
    arrays.append(&mut added);
    arrays.sort_by(|one, other| one.path.cmp(&other.path));
    Ok(())
}

/// Makes an array level 0 of a new image, and gives that image's nodes.
fn as_image(array: &mut ArraySpec) -> Result<Nodes, String> {
    let (names, format) = (array.target.dimension_names(), array.target.format());
    let source_names = array.original.dimension_names();
    let start =
        |name| source_names.iter().position(|other| other == name).map(|at| array.selection[at].start);
    let corner = Vec::from_iter(names.iter().map(|name| start(name).unwrap_or(0)));
    let mut group = GroupMetadata::new(format);
    *group.attributes_mut() = ome::as_image(&names, &corner, format).map_err(|cause| cause.to_string())?;
    // OME-Zarr 0.4 asks for nested keys.
    if format == ZarrFormat::V2 {
        let nested = array.target.clone().with_key_encoding(ChunkKeyEncoding::V2_NESTED);
        array.target = nested.map_err(|cause| cause.to_string())?;
    }
    // The source's history knows it under another path.
    (array.path, array.is_derived) = ("0".into(), true);
    Ok(vec![(String::new(), group.into()), (array.path.clone(), array.target.clone().into())])
}

fn method_for(image: &Image, finest: &ArraySpec, options: &PyramidOptions) -> Result<Downsample, String> {
    if finest.target.shape().contains(&0) {
        return Err("there is no pixel to build levels from; select some on every axis".into());
    }
    let method = match options.method {
        Some(Downsample::Mean) if image.is_label && image.group.is_empty() => {
            return Err(
                "the mean of labels would name objects that aren't there; use --downsample mode".into()
            );
        }
        Some(method) if !image.is_label || image.group.is_empty() || method == Downsample::Nearest => method,
        _ if image.is_label => Downsample::Mode,
        _ => Downsample::Mean,
    };
    // In an image a fill value of 0 is the background, though xarray would mask it.
    let values = finest.source.metadata();
    let is_masked = Encoding::of(values).masks().any(|mask| mask.iter().any(|&byte| byte != 0));
    let is_coded = is_masked || values.attributes().contains_key("_Unsigned");
    if is_coded && !matches!(method, Downsample::Mode | Downsample::Nearest) {
        return Err(format!(
            "the {method} of its stored numbers would be wrong, as it marks missing values or has _Unsigned; add \
             --unpack, or use --downsample nearest"
        ));
    }
    Ok(method)
}

/// The further levels of an array, which from now on feeds them.
fn levels_of(
    finest: &mut ArraySpec,
    paths: Vec<String>,
    steps: &[Vec<u64>],
    method: Downsample,
) -> Result<Vec<ArraySpec>> {
    let (mut shape, mut targets) = (finest.target.shape().to_vec(), Vec::new());
    for step in steps {
        shape.iter_mut().zip(step).for_each(|(length, &factor)| *length = length.div_ceil(factor));
        let layout = layout_like(finest.target.layout(), &shape)?;
        let mut target =
            finest.target.clone().with_encoding(layout, finest.target.chunk_codecs(), IndexLocation::End)?;
        // A place on a map is that of level 0's pixels.
        for key in zarr_dataset::copy::placing_keys(target.attributes()) {
            target.attributes_mut().shift_remove(key);
        }
        targets.push(target);
    }
    // A level has the fill value of its source, whatever the target makes of that.
    let values = |target: &ArrayMetadata| {
        let layout = target.layout().read_grid().clone().into();
        finest.source.metadata().clone().with_encoding(layout, Vec::new(), IndexLocation::End)
    };
    let values = targets.iter().map(values).collect::<Result<Vec<_>, _>>()?;
    let pyramid = Arc::new(Pyramid::new(finest.source.clone(), steps.iter().cloned().zip(values), method)?);
    let level_of = |number| Some(LevelOf { pyramid: pyramid.clone(), number });
    (finest.source, finest.level) = (pyramid.levels[0].clone(), level_of(0));
    let level = |(number, (path, target)): (usize, (String, ArrayMetadata))| {
        let source = pyramid.levels[number].clone();
        ArraySpec {
            path,
            original: source.metadata().clone(),
            selection: Region::whole(target.shape()),
            source,
            target,
            keeps_chunks: false,
            is_derived: true,
            level: level_of(number),
            steps: Steps::default(),
            checks_values: finest.checks_values,
            tail: None,
        }
    };
    Ok((1..).zip(paths.into_iter().zip(targets)).map(level).collect())
}

/// The chunks and shards of level 0, but no larger than a level needs.
fn layout_like(finest: &ChunkLayout, shape: &[u64]) -> zarr_meta::Result<ChunkLayout> {
    let edges = finest.read_grid().max_chunk_shape().into_iter().zip(shape);
    let chunks = Vec::from_iter(edges.map(|(edge, &length)| edge.min(length)));
    if !finest.is_sharded() {
        return Ok(ChunkGrid::regular(shape, &chunks)?.into());
    }
    let edges = finest.write_grid().max_chunk_shape().into_iter().zip(shape).zip(&chunks);
    let shards =
        Vec::from_iter(edges.map(|((edge, &length), &chunk)| edge.min(length).next_multiple_of(chunk)));
    ChunkLayout::sharded(ChunkGrid::regular(shape, &shards)?, &chunks)
}
