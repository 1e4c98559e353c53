//! Asks `zarr-dataset` what a copy must change to keep its meaning, and reads the values that this takes.

use std::collections::BTreeMap;

use zarr_dataset::copy::{Changes, Request, VariantArrays};
use zarr_meta::Region;

use super::array::{ArraySpec, Draft, Nodes};
use super::{values, variants};
use crate::source::{ArraySource, Origin, SourceNode};
use crate::{Error, Result};

pub(super) type Sources = BTreeMap<String, SourceNode>;

pub(super) fn changes(
    nodes: &Nodes,
    drafts: &[Draft<'_>],
    sources: &Sources,
    origin: &dyn Origin,
) -> Changes {
    let mut request = Request {
        nodes,
        arrays: BTreeMap::new(),
        listed: Vec::new(),
        codecs: Vec::new(),
        describe: &|path| origin.describe(path),
        ascends: &|path| values::ascends(array(sources, path)?),
    };
    for draft in drafts {
        request.arrays.insert(draft.path, (&draft.picked, &draft.layout));
        let names = draft.original.dimension_names();
        request.listed.extend(draft.steps.lists.iter().filter_map(|(axis, _)| names[*axis]));
        request
            .codecs
            .extend(draft.codecs.map(|(codecs, is_named)| (draft.path, &draft.shaped, codecs, is_named)));
    }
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
    if !specs[index].steps.is_empty() || !specs[position].steps.lists.is_empty() {
        return Err(Error::Invalid(format!(
            "{}: this index of variants can't follow a list of variants, or change its own type or axes; pick a \
             range, and aim --astype at variables with NAME@",
            old.describe()
        )));
    }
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

pub(super) fn array<'a>(sources: &'a Sources, path: &str) -> Option<&'a dyn ArraySource> {
    match sources.get(path)? {
        SourceNode::Array(source) => Some(&**source),
        SourceNode::Group(_) => None,
    }
}
