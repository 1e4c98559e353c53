//! Finding the nodes below a group.

use std::sync::Mutex;

use zarr_meta::NodeMetadata;

use super::summary::Summaries;
use super::{Group, Node, clean_path, documents};
use crate::driver::{Pipeline, lock};
use crate::store::{Store, StoreErrorKind, join_key};
use crate::{Error, Result, locks};

/// Nodes by relative path, each with its metadata or what is wrong with it.
type Found = Vec<(String, Result<NodeMetadata>)>;

/// The nodes below `group`, with each group before its members and siblings in order of name.
pub(super) fn walk(group: &Group, deep: bool) -> Result<Vec<(String, Result<Node>)>> {
    let (store, root, epoch) = (group.store(), group.path(), locks::epoch());
    let mut found = match listed(&**store, root, deep) {
        Err(Error::Store(error)) if error.kind() == StoreErrorKind::Unsupported => {
            summarised(group, deep)?.ok_or(error)?
        }
        other => other?,
    };
    found.sort_unstable_by(|(a, _), (b, _)| a.split('/').cmp(b.split('/')));
    let open = |(path, metadata): (String, Result<_>)| {
        let node = metadata.map(|metadata| Node::new(store.clone(), join_key(root, &path), metadata, epoch));
        (path, node)
    };
    Ok(found.into_iter().map(open).collect())
}

/// Walks level by level, with each level's requests in flight together.
fn listed(store: &dyn Store, root: &str, deep: bool) -> Result<Found> {
    let pipeline = Pipeline::for_store(store);
    let (mut found, mut groups) = (Found::new(), vec![String::new()]);
    while !groups.is_empty() {
        let folders = Mutex::new(Vec::new());
        pipeline.run(groups.iter(), |group, _| {
            let names = store.list_dir(&join_key(root, group))?.folders;
            lock(&folders).extend(names.iter().map(|name| join_key(group, name)));
            Ok::<_, Error>(())
        })?;
        let level = Mutex::new(Found::new());
        pipeline.run(lock(&folders).iter(), |folder, _| {
            let path = clean_path(store, &join_key(root, folder))?;
            let node = match documents::read(store, &path).transpose() {
                None if documents::holds_job(store, &path)? => {
                    Some(Err(Error::Unfinished { place: store.describe(&path) }))
                }
                node => node,
            };
            lock(&level).extend(node.map(|node| (folder.clone(), node)));
            Ok::<_, Error>(())
        })?;
        let mut level = lock(&level);
        let subgroups = level.iter().filter(|(_, node)| deep && matches!(node, Ok(NodeMetadata::Group(_))));
        groups = subgroups.map(|(path, _)| path.clone()).collect();
        found.append(&mut level);
    }
    Ok(found)
}

/// What the group's consolidated metadata lists, or that of a group above it.
fn summarised(group: &Group, deep: bool) -> Result<Option<Found>> {
    let (store, root, own) = (group.store(), group.path(), group.metadata());
    let (summary, stem) = if own.is_consolidated() {
        (own.consolidated(), String::new())
    } else {
        let Some(above) = Summaries::above(store, root)?.into_nearest() else { return Ok(None) };
        (above.group.consolidated(), above.member + "/")
    };
    let summary = summary.map_err(|cause| Error::metadata(store.describe(root), cause))?;
    let below = summary.into_iter().filter_map(|(path, node)| {
        let path = path.strip_prefix(&stem).filter(|path| deep || !path.contains('/'))?;
        let place = || store.describe(&join_key(root, path));
        Some((path.to_owned(), node.map_err(|cause| Error::metadata(place(), cause))))
    });
    Ok(Some(below.collect()))
}
