//! A group: attributes, and the nodes below it.

use std::sync::{Arc, Mutex};

use zarr_meta::json::Value;
use zarr_meta::{Attributes, GroupMetadata};

use super::rewrite::rewrite_group;
use super::summary::Summaries;
use super::walk::walk;
use super::{Node, clean_path, documents, inherited_format, load, missing};
use crate::driver::lock;
use crate::locks::NodeId;
use crate::store::{Store, join_key};
use crate::{Array, ArrayBuilder, Error, Result};

/// A handle on a group. Clones share their metadata, and every method may be called from many threads.
///
/// ```
/// use std::sync::Arc;
/// use zarr_array::{Array, DataType, Group, store::MemoryStore};
///
/// let root = Group::create(Arc::new(MemoryStore::new()), "")?;
/// root.set_attribute("title", "Reanalysis")?;
/// root.create_array("surface/temp", Array::builder([365, 180], DataType::Float32))?;
///
/// let paths: Vec<_> = root.descendants()?.into_iter().map(|(path, _)| path).collect();
/// assert_eq!(paths, ["surface", "surface/temp"]);
/// assert_eq!(root.array("surface/temp")?.shape(), [365, 180]);
/// # Ok::<(), zarr_array::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct Group {
    store: Arc<dyn Store>,
    path: String,
    metadata: Arc<Mutex<Arc<GroupMetadata>>>,
}

impl Group {
    pub(super) fn new(store: Arc<dyn Store>, path: String, metadata: GroupMetadata) -> Self {
        Self { store, path, metadata: Arc::new(Mutex::new(Arc::new(metadata))) }
    }

    /// Opens the group at `path`, which is `""` for the store's root.
    ///
    /// # Errors
    /// As [`Node::open`], and [`Error::NotAGroup`] for an array.
    pub fn open(store: Arc<dyn Store>, path: &str) -> Result<Self> {
        Node::open(store, path)?.into_group()
    }

    /// Makes an empty group, and any missing groups above it. It is Zarr v3 unless it lies in a v2 group;
    /// [`Node::create`] takes any metadata, and can overwrite.
    ///
    /// # Errors
    /// As [`Node::create`].
    pub fn create(store: Arc<dyn Store>, path: &str) -> Result<Self> {
        let format = inherited_format(&store, &clean_path(&*store, path)?)?;
        Node::create(store, path, GroupMetadata::new(format).into(), false)?.into_group()
    }

    /// The store that holds it.
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.store
    }

    /// Its path in the store, without outer slashes.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Its metadata, as last read or written through this handle.
    pub fn metadata(&self) -> Arc<GroupMetadata> {
        lock(&self.metadata).clone()
    }

    /// Opens the node at a path relative to this group.
    ///
    /// # Errors
    /// As [`Node::open`].
    pub fn node(&self, path: &str) -> Result<Node> {
        Node::open(self.store.clone(), &join_key(&self.path, path))
    }

    /// Opens the array at a path relative to this group.
    ///
    /// # Errors
    /// As [`Array::open`].
    pub fn array(&self, path: &str) -> Result<Array> {
        self.node(path)?.into_array()
    }

    /// Opens the group at a path relative to this group.
    ///
    /// # Errors
    /// As [`Group::open`].
    pub fn group(&self, path: &str) -> Result<Self> {
        self.node(path)?.into_group()
    }

    /// Makes an array at a path relative to this group.
    ///
    /// # Errors
    /// As [`ArrayBuilder::create`].
    pub fn create_array(&self, path: &str, array: ArrayBuilder) -> Result<Array> {
        array.create(self.store.clone(), &self.below(path)?)
    }

    /// Makes a group at a path relative to this group.
    ///
    /// # Errors
    /// As [`Node::create`].
    pub fn create_group(&self, path: &str) -> Result<Self> {
        Self::create(self.store.clone(), &self.below(path)?)
    }

    /// Deletes the node at a path relative to this group, and everything below it.
    ///
    /// # Errors
    /// [`Error::NotFound`] if the path holds no node: other files are never deleted.
    pub fn delete(&self, path: &str) -> Result<()> {
        let (store, path) = (&*self.store, self.below(path)?);
        let id = NodeId::new(&self.store, &path);
        let _held = id.lock_metadata();
        if documents::format_at(store, &path)?.is_none() && !documents::holds_job(store, &path)? {
            return Err(missing::explain(store, &path));
        }
        id.mark_reshaped();
        Summaries::above(&self.store, &path)?.update(None)?;
        documents::remove(store, &path)
    }

    /// The nodes directly in this group, in order of name.
    ///
    /// # Errors
    /// As [`descendants`](Self::descendants).
    pub fn members(&self) -> Result<Vec<(String, Node)>> {
        all_readable(walk(self, false)?)
    }

    /// Every node below this group by relative path, each group before its members.
    ///
    /// The store is listed. Only where it can't be, as over HTTP, is consolidated metadata trusted instead.
    /// Folders without metadata are passed over.
    ///
    /// # Errors
    /// If a node can't be opened or lies more than [`MAX_DEPTH`](zarr_meta::limits::MAX_DEPTH) groups deep,
    /// or if there is neither a listing nor consolidated metadata.
    pub fn descendants(&self) -> Result<Vec<(String, Node)>> {
        all_readable(self.walk()?)
    }

    /// As [`descendants`](Self::descendants), but a node that can't be opened is given with its error, and
    /// so is the target of an unfinished rechunk job.
    ///
    /// # Errors
    /// If the hierarchy can't be listed, or is too deep.
    pub fn walk(&self) -> Result<Vec<(String, Result<Node>)>> {
        walk(self, true)
    }

    /// Stores a summary of all the nodes below in the group's own metadata, so that readers need no listing.
    /// zgrid keeps it up to date from then on. A versioned store takes no summary, and nothing happens.
    ///
    /// # Errors
    /// As [`descendants`](Self::descendants), or if the store fails.
    pub fn consolidate(&self) -> Result<()> {
        if self.store.is_versioned() {
            return Ok(());
        }
        self.edit(|group| {
            let nodes = self.descendants()?;
            let nodes: Vec<_> = nodes.iter().map(|(path, node)| (path.as_str(), node.metadata())).collect();
            group.consolidate(nodes.iter().map(|(path, node)| (*path, node)));
            Ok(())
        })
    }

    /// Sets one attribute. Any text is a valid key.
    ///
    /// # Errors
    /// If the store fails.
    pub fn set_attribute(&self, key: impl Into<String>, value: impl Into<Value>) -> Result<()> {
        self.update_attributes(|attributes| drop(attributes.insert(key.into(), value.into())))
    }

    /// Changes the attributes as they are stored now, in one write.
    ///
    /// # Errors
    /// If the store fails.
    pub fn update_attributes(&self, change: impl FnOnce(&mut Attributes)) -> Result<()> {
        // `change` can run only once, so a second try stores the same attributes beside the newer summary.
        let (mut change, mut changed) = (Some(change), Attributes::new());
        self.edit(|group| {
            if let Some(change) = change.take() {
                changed.clone_from(group.attributes());
                change(&mut changed);
            }
            group.attributes_mut().clone_from(&changed);
            Ok(())
        })
    }

    /// Starts from the stored metadata, so that what another handle changed is kept.
    fn edit(&self, change: impl FnMut(&mut GroupMetadata) -> Result<()>) -> Result<()> {
        let (store, path) = (&*self.store, self.path());
        let _held = NodeId::new(&self.store, path).lock_metadata();
        let summaries = Summaries::above(&self.store, path)?;
        let Some(group) = rewrite_group(store, path, change)? else {
            // If no node is there at all, this says why.
            load(store, path)?;
            return Err(Error::NotAGroup { place: store.describe(path) });
        };
        summaries.update(Some(&group.clone().into()))?;
        *lock(&self.metadata) = Arc::new(group);
        Ok(())
    }

    /// The full path of a node that lies strictly below this group.
    fn below(&self, path: &str) -> Result<String> {
        let full = clean_path(&*self.store, &join_key(&self.path, path))?;
        if full == self.path {
            let cause = zarr_meta::Error::Invalid(format!("{path:?} names no member; give a name"));
            return Err(Error::metadata(self.store.describe(&full), cause));
        }
        Ok(full)
    }

    /// A few names for a message.
    pub(super) fn some_names(&self) -> Vec<String> {
        let mut names = self.store.list_dir(&self.path).unwrap_or_default().folders;
        names.truncate(6);
        names
    }
}

/// An unfinished job is not yet a node, and mustn't close its group to readers while it runs.
fn all_readable(nodes: Vec<(String, Result<Node>)>) -> Result<Vec<(String, Node)>> {
    let finished = nodes.into_iter().filter(|(_, node)| !matches!(node, Err(Error::Unfinished { .. })));
    finished.map(|(path, node)| Ok((path, node?))).collect()
}
