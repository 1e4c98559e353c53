//! Asks `zarr-dataset` what a copy must change to keep its meaning, and reads the values that this takes.

use std::collections::BTreeMap;

use zarr_dataset::copy::{Changes, Request, VariantArrays};
use zarr_meta::{ChunkLayout, Region};

use super::array::{ArraySpec, Nodes};
use super::options::Options;
use super::{values, variants};
use crate::Result;
use crate::source::{ArraySource, Origin, SourceNode};

type Sources = BTreeMap<String, SourceNode>;

/// `arrays` has the box that is copied of each array, and the layout that it gets.
pub(super) fn changes<'a>(
    nodes: &Nodes,
    arrays: impl Iterator<Item = (&'a str, (&'a Region, &'a ChunkLayout))>,
    sources: &Sources,
    origin: &dyn Origin,
    options: &Options,
) -> Changes {
    let request = Request {
        nodes,
        arrays: arrays.collect(),
        codecs: options.codecs.as_deref(),
        describe: &|path| origin.describe(path),
        ascends: &|path| values::ascends(array(sources, path)?),
    };
    request.changes()
}

/// Puts a rebuilt index of variants in the place of a stale one.
pub(super) fn replace_index(stale: &VariantArrays, specs: &mut [ArraySpec], sources: &Sources) -> Result<()> {
    let find = |path: &str| specs.iter().position(|spec| spec.path == path);
    let (Some(index), Some(position), Some([contig, length])) =
        (find(&stale.index), find(&stale.position), &stale.contig_and_length)
    else {
        return Ok(());
    };
    let [Some(old), Some(contigs), Some(positions), Some(lengths)] =
        [&stale.index, contig, &stale.position, length].map(|path| array(sources, path))
    else {
        return Ok(());
    };
    let (selected, chunks) =
        (specs[position].selection[0].clone(), specs[position].target.layout().read_grid());
    let source = variants::rebuilt_index(old, [contigs, positions, lengths], selected, &chunks.axes()[0])?;
    let spec = &mut specs[index];
    spec.original = source.metadata().clone();
    spec.selection = Region::whole(spec.original.shape());
    let (layout, codecs) = (spec.original.layout().clone(), spec.target.chunk_codecs());
    spec.target = spec.target.clone().with_encoding(layout, codecs, Default::default())?;
    spec.source = source;
    spec.keeps_chunks = false;
    spec.is_derived = true;
    Ok(())
}

fn array<'a>(sources: &'a Sources, path: &str) -> Option<&'a dyn ArraySource> {
    match sources.get(path)? {
        SourceNode::Array(source) => Some(&**source),
        SourceNode::Group(_) => None,
    }
}
