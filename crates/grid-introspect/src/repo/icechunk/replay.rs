//! Turning the difference between two Icechunk snapshots into writes to a session.

use std::collections::HashMap;
use std::time::SystemTime;

use icechunk_format::manifest::ManifestRef;
use icechunk_format::snapshot::{NodeData, NodeSnapshot};
use zarr_array::driver::Pipeline;
use zarr_array::store::{PutMode, Store, join_key};
use zarr_manifest::Session;
use zarr_meta::{ArrayMetadata, ChunkCoord, json};

use super::chunks::Fetcher;
use super::source::Nodes;
use crate::Result;

pub(super) fn apply(
    fetcher: &Fetcher,
    session: &Session,
    before: &Nodes,
    after: &Nodes,
    time: SystemTime,
) -> Result<()> {
    let kept =
        |path: &str| before.get(path).filter(|old| after.get(path).is_some_and(|new| new.id == old.id));
    for path in before.keys().filter(|path| kept(path).is_none()) {
        session.delete(&join_key(path, "zarr.json"))?;
    }
    for (path, new) in after.iter().filter(|(path, new)| kept(path) != Some(new)) {
        let (key, mut old) = (join_key(path, "zarr.json"), kept(path));
        // Icechunk lets a document change what the stored chunks mean. Here that makes another array.
        if session.put(&key, &new.user_data, PutMode::Replace).is_err() {
            session.delete(&key)?;
            session.put(&key, &new.user_data, PutMode::Replace)?;
            old = None;
        }
        if let NodeData::Array { .. } = new.node_data {
            apply_chunks(fetcher, session, path, old, new, time)?;
        }
    }
    Ok(())
}

fn manifests(node: &NodeSnapshot) -> &[ManifestRef] {
    match &node.node_data {
        NodeData::Array { manifests, .. } => manifests,
        NodeData::Group => &[],
    }
}

fn apply_chunks(
    fetcher: &Fetcher,
    session: &Session,
    path: &str,
    old: Option<&NodeSnapshot>,
    new: &NodeSnapshot,
    time: SystemTime,
) -> Result<()> {
    let source = fetcher.source;
    let parse = |node: &NodeSnapshot| {
        let parsed = json::parse(&node.user_data).and_then(ArrayMetadata::from_v3_json);
        parsed.map_err(|cause| zarr_array::Error::metadata(source.store.describe(path), cause))
    };
    let (metadata, old_metadata) = (parse(new)?, parse(old.unwrap_or(new))?);
    let (grid, old_grid) = (metadata.layout().write_grid(), old_metadata.layout().write_grid());
    let is_shared = |manifest: &&ManifestRef| {
        grid == old_grid
            && manifests(new).contains(manifest)
            && old.is_some_and(|old| manifests(old).contains(manifest))
    };
    let mut stale = HashMap::new();
    for manifest in old.iter().flat_map(|old| manifests(old)).filter(|manifest| !is_shared(manifest)) {
        stale.extend(source.chunks(&new.id, manifest)?);
    }
    let key = |chunk: &ChunkCoord| join_key(path, &metadata.key_encoding().key(chunk));
    let lanes = 1 + zarr_array::store::copies_in_flight(&*source.store, session);
    for manifest in manifests(new).iter().filter(|manifest| !is_shared(manifest)) {
        let mut chunks = source.chunks(&new.id, manifest)?;
        // A grow has blanked the overhang that it shows. Icechunk shows what is there, so that goes back in.
        chunks.retain(|(at, payload)| {
            let (was, region) = (stale.remove(at), grid.chunk_region(at));
            region.is_some() && (was.as_ref() != Some(payload) || region != old_grid.chunk_region(at))
        });
        let copy = |(at, payload): &(_, _), _: &mut zarr_array::driver::Worker| {
            fetcher.copy(session, &key(at), payload, time)
        };
        Pipeline::new(lanes, lanes).run(chunks.iter(), copy)?;
    }
    Ok(stale.keys().try_for_each(|at| session.delete(&key(at)))?)
}
