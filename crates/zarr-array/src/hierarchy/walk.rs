//! Finding the nodes below a group.

use std::sync::Mutex;

use zarr_meta::NodeMetadata;

use super::summary::Summaries;
use super::{Group, Node, clean_path, documents, keys};
use crate::driver::{Pipeline, lock};
use crate::store::{Store, StoreErrorKind, join_key};
use crate::{Error, Result, locks};

/// Nodes by relative path, each with its metadata or what is wrong with it.
type Found = Vec<(String, Result<NodeMetadata>)>;

/// How far a walk goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    Members,
    Descendants,
    /// Also into folders that have no metadata.
    Everything,
}

/// What a walk found, by relative path.
#[derive(Default)]
pub(super) struct Walked {
    pub(super) nodes: Found,
    /// With [`Reach::Everything`], the objects outside arrays, and the hidden folders.
    pub(super) files: Vec<String>,
}

/// The nodes below `group`, with each group before its members and siblings in order of name.
pub(super) fn walk(group: &Group, deep: bool) -> Result<Vec<(String, Result<Node>)>> {
    let (store, root, epoch) = (group.store(), group.path(), locks::epoch());
    let mut found = find(group, if deep { Reach::Descendants } else { Reach::Members })?.nodes;
    found.sort_unstable_by(|(a, _), (b, _)| a.split('/').cmp(b.split('/')));
    let open = |(path, metadata): (String, Result<_>)| {
        let node = metadata.map(|metadata| Node::new(store.clone(), join_key(root, &path), metadata, epoch));
        (path, node)
    };
    Ok(found.into_iter().map(open).collect())
}

/// Lists the store, or else trusts consolidated metadata.
pub(super) fn find(group: &Group, reach: Reach) -> Result<Walked> {
    match listed(&**group.store(), group.path(), reach) {
        Err(Error::Store(error)) if error.kind() == StoreErrorKind::Unsupported => {
            let nodes = summarised(group, reach != Reach::Members)?.ok_or(error)?;
            Ok(Walked { nodes, files: Vec::new() })
        }
        other => other,
    }
}

/// Walks level by level, with each level's requests in flight together.
fn listed(store: &dyn Store, root: &str, reach: Reach) -> Result<Walked> {
    let (pipeline, walked) = (Pipeline::for_store(store), Mutex::new(Walked::default()));
    let mut level = vec![String::new()];
    while !level.is_empty() {
        let (folders, next_level) = (Mutex::new(Vec::new()), Mutex::new(Vec::new()));
        pipeline.run(level.iter(), |parent, _| {
            let listing = store.list_dir(&join_key(root, parent))?;
            lock(&folders).extend(listing.folders.iter().map(|name| join_key(parent, name)));
            if reach == Reach::Everything {
                lock(&walked).files.extend(listing.objects.iter().map(|name| join_key(parent, name)));
            }
            Ok::<_, Error>(())
        })?;
        pipeline.run(lock(&folders).iter(), |folder, _| {
            let path = clean_path(store, &join_key(root, folder))?;
            let node = match documents::read(store, &path).transpose() {
                None if documents::holds_job(store, &path)? => {
                    Some(Err(Error::Unfinished { place: store.describe(&path) }))
                }
                node => node,
            };
            let goes_on = match &node {
                Some(Ok(NodeMetadata::Group(_))) => reach != Reach::Members,
                Some(_) => false,
                // Such as `.git`, or a file server's `.snapshot` with its copies of the nodes.
                None if is_hidden(folder) => {
                    lock(&walked).files.push(format!("{folder}/"));
                    false
                }
                None => reach == Reach::Everything,
            };
            lock(&next_level).extend(goes_on.then(|| folder.clone()));
            lock(&walked).nodes.extend(node.map(|node| (folder.clone(), node)));
            Ok::<_, Error>(())
        })?;
        level = std::mem::take(&mut lock(&next_level));
    }
    Ok(std::mem::take(&mut lock(&walked)))
}

fn is_hidden(folder: &str) -> bool {
    let name = folder.rsplit('/').next().unwrap_or(folder);
    name.starts_with('.') || keys::is_litter(name)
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
