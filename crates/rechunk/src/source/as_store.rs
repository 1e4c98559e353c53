//! A dataset shown as a read-only Zarr store, for all that takes a node: reading, verifying and importing.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};

use zarr_array::Node;
use zarr_array::documents::ancestors;
use zarr_array::driver::{Pipeline, Worker, for_each_index, lock};
use zarr_array::store::{
    ByteRange, DirListing, ObjectInfo, ObjectReader, Profile, Store, StoreError, StoreErrorKind, StoreResult,
    join_key,
};
use zarr_codecs::strided::{copy_box, fill_box};
use zarr_codecs::{Chain, Handle};
use zarr_meta::{
    ArrayMetadata, ChunkCoord, ChunkGrid, ChunkKeyEncoding, IndexLocation, NodeMetadata, Region, ZarrFormat,
};

use super::array::{ArraySource, DecodedBox, ElementForm, Opening, SourceReader, sized};
use super::dataset::{Dataset, Origin, SourceNode};
use crate::{Error, Result};

/// Arrays that stay open. Each holds its listing, and may hold files.
const KEPT_READERS: usize = 16;

impl Dataset {
    /// The root of a read-only store that holds the same values and attributes, in uncompressed chunks of each
    /// source's own grid. A node that can't be read fails when it is opened.
    ///
    /// # Errors
    /// If the root can't be read.
    pub fn into_node(self) -> Result<Node> {
        self.into_node_through(&BTreeMap::new())
    }

    /// The same, where the values of some arrays first pass through the lossy codecs of their copies.
    pub(crate) fn into_node_through(self, lossy: &BTreeMap<&str, &ArrayMetadata>) -> Result<Node> {
        let shown = |path: &str, node: Result<SourceNode>| match node? {
            SourceNode::Group(group) => Ok(Shown::Group(group.clone().into_format(group.format()).into())),
            SourceNode::Array(source) => {
                ShownArray::new(source, lossy.get(path).copied()).map(|array| Shown::Array(Box::new(array)))
            }
        };
        let mut nodes: BTreeMap<_, _> =
            self.nodes.into_iter().map(|(path, node)| (path.clone(), shown(&path, node))).collect();
        if let Some(root) = nodes.remove("") {
            nodes.insert(String::new(), Ok(root?));
        }
        let mut profile = Profile::default();
        for node in nodes.values() {
            if let Ok(Shown::Array(array)) = node {
                let costs = array.source.costs();
                profile.requests = profile.requests.max(costs.profile.requests);
                // A chunk is gathered before it is encoded, and is kept while it is read in steps.
                let size = ElementForm::of(&array.metadata).size() as u64;
                let gathered = array
                    .metadata
                    .layout()
                    .write_grid()
                    .max_chunk_shape()
                    .into_iter()
                    .fold(size, u64::saturating_mul);
                let held = [
                    costs.profile.request_buffer,
                    costs.chunk_bytes,
                    costs.worker_bytes,
                    costs.thread_bytes,
                    gathered,
                ];
                profile.request_buffer =
                    profile.request_buffer.max(held.into_iter().fold(0, u64::saturating_add));
            }
        }
        let (readers, pipeline) = (Mutex::default(), Pipeline::new(1, 1));
        let store = DatasetStore {
            origin: self.origin,
            nodes,
            readers,
            pipeline,
            strings: Mutex::default(),
            profile,
        };
        Ok(Node::open(Arc::new(store), "")?)
    }
}

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "there is one for each node, and it never moves")]
enum Shown {
    Group(NodeMetadata),
    Array(Box<ShownArray>),
}

#[derive(Debug)]
struct ShownArray {
    source: Arc<dyn ArraySource>,
    /// The boxes in which it is read.
    pieces: ChunkGrid,
    metadata: ArrayMetadata,
    chain: Chain,
}

impl ShownArray {
    fn new(source: Arc<dyn ArraySource>, lossy_copy: Option<&ArrayMetadata>) -> Result<Self> {
        let pieces = source.grid().clipped()?;
        let (mut grid, mut codecs) = (pieces.clone(), Vec::new());
        if let Some(copy) = lossy_copy {
            codecs = copy.clone().into_format(ZarrFormat::V3)?.chunk_codecs();
            // What most codecs lose of an element depends on that element alone. These also look at its neighbours.
            if codecs.iter().any(|codec| matches!(codec.id(), "zfp" | "zfpy" | "delta")) {
                grid = copy.layout().read_grid().clone();
            }
            codecs.retain(|codec| !matches!(codec.id(), "zstd" | "blosc" | "gzip" | "zlib" | "bz2" | "lzma"));
        }
        let plain = |array: ArrayMetadata| {
            array.with_encoding(grid.clone().into(), codecs.clone(), IndexLocation::End)
        };
        // Zarr v3 has every grid, and v2 a few types more.
        let metadata = match source.metadata().clone().into_format(ZarrFormat::V3) {
            Ok(v3) => plain(v3)?.with_key_encoding(ChunkKeyEncoding::DEFAULT)?,
            Err(_) => plain(source.metadata().clone())?,
        };
        let chain = Chain::for_array(&metadata).map_err(|cause| Self::failed(&*source, cause))?;
        Ok(Self { source, pieces, metadata, chain })
    }

    fn failed(source: &dyn ArraySource, cause: zarr_codecs::Error) -> Error {
        Error::Invalid(format!("{}: {cause}", source.describe()))
    }

    /// Appends a chunk to `out`, and tells whether the source stores any of it.
    fn chunk(
        &self,
        reader: &dyn SourceReader,
        chunk: &ChunkCoord,
        out: &mut Vec<u8>,
        worker: &mut Worker<'_>,
    ) -> Result<bool> {
        let grid = self.metadata.layout().write_grid();
        let (Some(region), Some(declared)) = (grid.chunk_region(chunk), grid.declared_chunk_region(chunk))
        else {
            return Ok(false);
        };
        let (form, shape) = (ElementForm::of(&self.metadata), declared.shape());
        let Worker { input, output, permit } = worker;
        // Elements that need no encoding are gathered where they are to go.
        let (start, len) = (out.len(), declared.element_count() as usize * form.size());
        let is_plain = self.chain.is_identity();
        let elements =
            if is_plain { &mut sized(out, start + len)?[start..] } else { sized(&mut output.bytes, len)? };
        fill_box(elements, &shape, &vec![0; shape.len()], &shape, form.fill());
        let (mut heap, mut is_stored) = (Vec::new(), self.metadata.has_null_fill());
        let mut place = |DecodedBox { region: part, values }: &DecodedBox<'_>| {
            let Some(values) = values else { return Ok(()) };
            let to: Vec<_> =
                part.iter().zip(region.iter()).map(|(part, all)| part.start - all.start).collect();
            let extent: Vec<_> = part.iter().map(|side| side.end - side.start).collect();
            let mut handles = Vec::new();
            if form.is_variable {
                handles = values.elements.to_vec();
                Handle::rebase(&mut handles, heap.len());
                heap.extend_from_slice(values.heap);
            }
            let from = if form.is_variable { &handles } else { values.elements };
            copy_box(from, values.shape, values.start, elements, &shape, &to, &extent, form.size());
            is_stored = true;
            Ok(())
        };
        for piece in self.pieces.chunks_in(&region) {
            if let Some(part) = self.pieces.chunk_region(&piece).and_then(|piece| piece.intersect(&region)) {
                reader.read(&part, input, permit, &mut place)?;
            }
        }
        if !is_stored {
            out.truncate(start);
        } else if !is_plain {
            let elements = &output.bytes[..len];
            let encoded = permit
                .compute(|workspace| self.chain.encode(elements, &heap, &shape, out, &mut workspace.context));
            encoded.map_err(|cause| Self::failed(&*self.source, cause))?;
        }
        Ok(is_stored)
    }
}

#[derive(Debug)]
struct DatasetStore {
    origin: Arc<dyn Origin>,
    nodes: BTreeMap<String, Result<Shown>>,
    /// By path, the most recently opened last.
    readers: Mutex<Vec<(String, Arc<dyn SourceReader>)>>,
    /// It runs on its caller's thread, and keeps the buffers.
    pipeline: Pipeline,
    /// Held while a chunk of strings is read. Its size shows only then, so no caller could count several.
    strings: Mutex<()>,
    profile: Profile,
}

impl DatasetStore {
    /// The innermost node that holds a key, its path, and the rest of the key.
    fn locate<'a>(&self, key: &'a str) -> Option<(&Result<Shown>, &'a str, &'a str)> {
        ancestors(key).find_map(|(path, rest)| Some((self.nodes.get(path)?, path, rest)))
    }

    /// The nodes whose paths lie below `prefix`; without one, all of them.
    fn nodes_below<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a String, &'a Result<Shown>)> {
        let first = if prefix.is_empty() { String::new() } else { format!("{prefix}/") };
        self.nodes.range(first..).take_while(move |(path, _)| below(prefix, path).is_some())
    }

    fn open(&self, path: &str, array: &ShownArray) -> Result<Option<Arc<dyn SourceReader>>> {
        let opening = Opening::whole(&*array.source);
        if opening.region.is_void() {
            return Ok(None);
        }
        let mut readers = lock(&self.readers);
        if let Some((_, reader)) = readers.iter().find(|(open, _)| open == path) {
            return Ok(Some(reader.clone()));
        }
        if readers.len() == KEPT_READERS {
            readers.remove(0);
        }
        let reader: Arc<dyn SourceReader> = array.source.open(&opening)?.into();
        readers.push((path.to_owned(), reader.clone()));
        Ok(Some(reader))
    }

    /// Appends a whole object to `out`, and tells whether there is one.
    fn object(&self, key: &str, out: &mut Vec<u8>) -> StoreResult<bool> {
        let Some((node, path, rest)) = self.locate(key) else { return Ok(false) };
        let node = node.as_ref().map_err(|error| self.failed(path, error))?;
        if let Shown::Array(array) = node
            && let Some(chunk) = array.metadata.key_encoding().parse(rest, array.metadata.shape().len())
        {
            let Some(reader) = self.open(path, array).map_err(|error| self.caused(path, error))? else {
                return Ok(false);
            };
            let _turn = array.chain.is_variable().then(|| lock(&self.strings));
            let found = Mutex::new((out, false));
            let read = self.pipeline.run(std::iter::once(chunk), |chunk, worker| {
                let (out, is_stored) = &mut *lock(&found);
                *is_stored = array.chunk(&*reader, &chunk, out, worker)?;
                Ok(())
            });
            return read.map(|()| lock(&found).1).map_err(|error| self.caused(path, error));
        }
        let document = documents(node).into_iter().find(|(name, _)| *name == rest);
        Ok(document.map(|(_, text)| out.extend_from_slice(text.as_bytes())).is_some())
    }

    /// The message of a source's error starts with its place already.
    fn failed(&self, path: &str, error: &Error) -> StoreError {
        let (kind, text) = (StoreErrorKind::Corrupt, error.to_string());
        match text.split_once(": ") {
            Some((place, message)) => StoreError::new(kind, place, message),
            None => StoreError::new(kind, self.describe(path), text),
        }
    }

    fn caused(&self, path: &str, error: Error) -> StoreError {
        match error {
            Error::Array(zarr_array::Error::Store(error)) => error,
            error => self.failed(path, &error).with_cause(error),
        }
    }

    /// Calls `visit` with the key of each chunk that an array may have.
    fn list_chunks(
        &self,
        path: &str,
        array: &ShownArray,
        visit: &mut dyn FnMut(&str) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>> {
        let Some(reader) = self.open(path, array)? else { return Ok(ControlFlow::Continue(())) };
        let grid = array.metadata.layout().write_grid();
        let mut visit =
            |chunk: ChunkCoord| visit(&join_key(path, &array.metadata.key_encoding().key(&chunk)));
        let Some(present) = reader.present().filter(|_| !array.metadata.has_null_fill()) else {
            return Ok(grid.chunks_in(&Region::whole(grid.shape())).try_for_each(visit));
        };
        // The set's boxes need not be whole chunks of this grid, so two of them may touch one chunk.
        let mut chunks = std::collections::BTreeSet::new();
        for region in present.regions() {
            let Ok(()) = for_each_index(&grid.chunk_ranges(&region), |chunk| {
                chunks.insert(ChunkCoord::from(chunk));
                Ok::<_, Infallible>(())
            });
        }
        Ok(chunks.into_iter().try_for_each(&mut visit))
    }
}

fn documents(node: &Shown) -> Vec<(&'static str, String)> {
    match node {
        Shown::Group(group) => group.documents(),
        Shown::Array(array) => NodeMetadata::from(array.metadata.clone()).documents(),
    }
}

/// Whether `key` lies below `prefix`, and if so the rest of it.
fn below<'a>(prefix: &str, key: &'a str) -> Option<&'a str> {
    if prefix.is_empty() { Some(key) } else { key.strip_prefix(prefix)?.strip_prefix('/') }
}

impl Store for DatasetStore {
    fn describe(&self, key: &str) -> String {
        self.origin.describe(key)
    }

    fn read(&self, key: &str, range: ByteRange, out: &mut Vec<u8>) -> StoreResult<Option<u64>> {
        let start = out.len();
        if !self.object(key, out).inspect_err(|_| out.truncate(start))? {
            return Ok(None);
        }
        let size = (out.len() - start) as u64;
        let span = range.resolve(size, || self.describe(key)).inspect_err(|_| out.truncate(start))?;
        out.truncate(start + span.end as usize);
        out.drain(start..start + span.start as usize);
        Ok(Some(size))
    }

    fn reader<'a>(&'a self, key: &str) -> StoreResult<Box<dyn ObjectReader + 'a>> {
        Ok(Box::new(Decoded { store: self, key: key.to_owned(), object: Mutex::default() }))
    }

    fn list(&self, prefix: &str, visit: &mut dyn FnMut(&str) -> ControlFlow<()>) -> StoreResult<()> {
        let mut visit =
            |key: &str| if below(prefix, key).is_some() { visit(key) } else { ControlFlow::Continue(()) };
        let inside = join_key(prefix, "_");
        let holder = self.locate(&inside).filter(|_| !prefix.is_empty());
        let holder = holder.and_then(|(_, path, _)| self.nodes.get_key_value(path));
        for (path, node) in holder.into_iter().chain(self.nodes_below(prefix)) {
            let node = node.as_ref().map_err(|error| self.failed(path, error))?;
            let mut flow = documents(node).iter().try_for_each(|(name, _)| visit(&join_key(path, name)));
            if let (ControlFlow::Continue(()), Shown::Array(array)) = (flow, node) {
                flow = self.list_chunks(path, array, &mut visit).map_err(|error| self.caused(path, error))?;
            }
            if flow.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// Sizes are left at 0, as each would take decoding its chunk.
    fn list_info(
        &self,
        prefix: &str,
        visit: &mut dyn FnMut(&str, ObjectInfo) -> ControlFlow<()>,
    ) -> StoreResult<()> {
        self.list(prefix, &mut |key| visit(key, ObjectInfo::new(0, None)))
    }

    fn list_dir(&self, prefix: &str) -> StoreResult<DirListing> {
        let mut listing = DirListing::default();
        let names = self.nodes_below(prefix).filter_map(|(path, _)| below(prefix, path));
        listing.folders =
            names.filter(|name| !name.is_empty() && !name.contains('/')).map(str::to_owned).collect();
        if let Some(Ok(node)) = self.nodes.get(prefix) {
            listing.objects = documents(node).into_iter().map(|(name, _)| name.to_owned()).collect();
        }
        Ok(listing)
    }

    fn profile(&self) -> Profile {
        self.profile
    }
}

/// Keeps an object from its first read, so that reading it in steps decodes it once.
struct Decoded<'a> {
    store: &'a DatasetStore,
    key: String,
    object: Mutex<Option<Vec<u8>>>,
}

impl ObjectReader for Decoded<'_> {
    fn read(&self, range: ByteRange, out: &mut Vec<u8>) -> StoreResult<Option<u64>> {
        let mut object = lock(&self.object);
        if object.is_none() {
            let mut bytes = Vec::new();
            *object = self.store.object(&self.key, &mut bytes)?.then_some(bytes);
        }
        let Some(bytes) = &*object else { return Ok(None) };
        let span = range.resolve(bytes.len() as u64, || self.store.describe(&self.key))?;
        out.extend_from_slice(&bytes[span.start as usize..span.end as usize]);
        Ok(Some(bytes.len() as u64))
    }
}
