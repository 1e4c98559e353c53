//! Finding every value that some snapshots refer to.

use std::collections::{HashMap, HashSet};

use crate::catalog::{decode_page, decode_page_list};
use crate::objects::{Objects, Value};
use crate::snapshot::Snapshot;
use crate::tree::{self, Bounds, Edge};
use crate::{Result, parallel};

/// Nodes that are fetched together.
const BATCH: usize = 64;

/// What a [`Reach`] comes upon.
pub(crate) enum Found<'a> {
    /// A block, which has been read.
    Block(&'a Value),
    /// A chunk or a file, which has not. It may come more than once.
    Content(&'a Value),
    /// A block can't be read, so what lies below it is unknown.
    Failure(crate::Error),
}

pub(crate) struct Reach<'a, F> {
    objects: &'a Objects,
    visit: F,
    pages: HashSet<Value>,
    /// The effective clips under which each node has been visited. Snapshots see different parts of a shared
    /// node: visiting it only once would miss chunks, and ignoring clips would keep what was rolled out.
    nodes: HashMap<Value, Vec<Bounds>>,
}

impl<'a, F: FnMut(Found) -> Result<()>> Reach<'a, F> {
    pub(crate) fn new(objects: &'a Objects, visit: F) -> Self {
        Self { objects, visit, pages: HashSet::new(), nodes: HashMap::new() }
    }

    pub(crate) fn snapshot(&mut self, snapshot: &Snapshot) -> Result<()> {
        let objects = self.objects;
        self.block(&snapshot.changes, objects.get_block(&snapshot.changes, crate::changes::Changes::decode))?;
        let pages = self.block(&snapshot.catalog, objects.get_block(&snapshot.catalog, decode_page_list))?;
        let pages =
            pages.iter().flatten().map(|(_, page)| page).filter(|page| self.pages.insert((*page).clone()));
        let mut edges = Vec::new();
        for (page, entries) in
            parallel::map(&*objects.store, pages, |page| Ok((page, objects.get_block(page, decode_page))))?
        {
            for entry in self.block(page, entries)?.into_iter().flatten() {
                (self.visit)(Found::Content(&entry.value))?;
                edges.extend(entry.manifest.and_then(|manifest| manifest.root));
            }
        }
        while !edges.is_empty() {
            let mut batch = edges.split_off(edges.len().saturating_sub(BATCH));
            batch.retain(|edge| self.shows_more(edge));
            for (edge, node) in
                parallel::map(&*objects.store, &batch, |edge| Ok((edge, tree::load(objects, edge))))?
            {
                let Some(node) = self.block(&edge.node, node)? else { continue };
                for (_, value) in node.chunks.iter().filter(|(point, _)| edge.clip.contains(point)) {
                    (self.visit)(Found::Content(value))?;
                }
                edges.extend(node.edges.iter().filter_map(|below| below.clipped(&edge.clip)));
            }
        }
        Ok(())
    }

    fn block<T>(&mut self, value: &Value, read: Result<T>) -> Result<Option<T>> {
        match read {
            Ok(content) => (self.visit)(Found::Block(value)).map(|()| Some(content)),
            Err(error) => (self.visit)(Found::Failure(error)).map(|()| None),
        }
    }

    fn shows_more(&mut self, edge: &Edge) -> bool {
        let clips = self.nodes.entry(edge.node.clone()).or_default();
        if clips.iter().any(|seen| seen.encloses(&edge.clip)) {
            return false;
        }
        clips.retain(|seen| !edge.clip.encloses(seen));
        clips.push(edge.clip.clone());
        true
    }
}
