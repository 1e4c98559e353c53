//! Writes to an array's document. Zarr libraries create, resize and annotate an array by overwriting it,
//! so the session works out from the old and the new one what happened to the chunks.

use std::sync::Arc;

use zarr_array::store::join_key;
use zarr_meta::json::Value as Json;
use zarr_meta::{ArrayMetadata, CodecSpec, GridAxis, ZarrFormat};

use super::shift::{edges_of, widened_axes};
use super::{Session, State};
use crate::Result;
use crate::catalog::Catalog;
use crate::error::invalid;
use crate::manifest::{Manifest, document_format, document_name, parse_array};
use crate::objects::{Objects, PackKind, Value};
use crate::path::{relative, split, under};

/// Documents up to this size lie in the catalog, so that opening a hierarchy takes no request for each node.
const MAX_INLINE: usize = 4096;
/// The same for a rectilinear array. Each shift rewrites its list of edges, and the catalog is compressed.
const MAX_INLINE_RECTILINEAR: usize = 64 << 10;

impl Session {
    pub(super) fn document(&self, bytes: &[u8], array: Option<&ArrayMetadata>) -> Result<Value> {
        let is_rectilinear = array.is_some_and(|array| !array.layout().is_regular());
        if bytes.len() <= if is_rectilinear { MAX_INLINE_RECTILINEAR } else { MAX_INLINE } {
            Ok(Value::Inline(bytes.into()))
        } else {
            self.objects().put(PackKind::Files, bytes)
        }
    }

    /// Whether an array has a second document beside `key`, and what that describes.
    pub(super) fn other_document(
        &self,
        catalog: &Catalog,
        key: &str,
    ) -> Result<Option<Option<Arc<ArrayMetadata>>>> {
        let (path, name) = split(key);
        let format =
            if document_format(name) == Some(ZarrFormat::V2) { ZarrFormat::V3 } else { ZarrFormat::V2 };
        let other = catalog.files.get(&join_key(path, document_name(format)));
        let bytes = other.map(|value| self.objects().get(value)).transpose()?;
        Ok(bytes.map(|bytes| parse_array(format, &bytes).ok().flatten().map(Arc::new)))
    }

    pub(super) fn set_document(&self, key: &str, bytes: &[u8]) -> Result<()> {
        let (objects, (path, name)) = (self.objects(), split(key));
        // Libraries write a parent's document again and again, which is no reason for a conflict.
        if let Some(old) = self.find(key)?.filter(|old| old.len() == bytes.len() as u64)
            && objects.get(&old)? == bytes
        {
            return Ok(());
        }
        let new =
            document_format(name).and_then(|format| parse_array(format, bytes).ok().flatten()).map(Arc::new);
        let state = self.state();
        if let Some(new) = new.as_ref().filter(|_| state.describes_array(key))
            && state.keeps_meaning(objects, path, Some(new))?
        {
            drop(state);
            self.blank_what_shows(path, new, &vec![0; new.shape().len()])?;
        } else {
            drop(state);
        }
        let value = self.document(bytes, new.as_deref())?;
        let mut state = self.writing()?;
        match new {
            _ if state.describes_array(key) => state.redescribe(objects, path, new)?,
            Some(new) if !state.catalog.arrays.contains_key(path) => state.create_array(path, new)?,
            // Where both versions of Zarr describe an array, readers go by v3.
            Some(new) if new.format() == ZarrFormat::V3 => state.hand_over(objects, path, Some(new))?,
            _ => {}
        }
        state.edit_file(key, Some(value));
        Ok(())
    }
}

impl State {
    fn describes_array(&self, key: &str) -> bool {
        let path = split(key).0;
        self.catalog.arrays.get(path).is_some_and(|manifest| manifest.document_key(path) == key)
    }

    /// Gives an array's chunks to its other document by their keys, as a plain store would. That is how a
    /// migration from Zarr v2 keeps them.
    pub(super) fn hand_over(
        &mut self,
        objects: &Objects,
        path: &str,
        to: Option<Arc<ArrayMetadata>>,
    ) -> Result<()> {
        let (manifest, keys) =
            (self.catalog.manifest(path)?, self.catalog.metadata(objects, path)?.key_encoding());
        let as_file = |(point, value)| (join_key(path, &keys.key(&manifest.chunk(&point))), value);
        let files = manifest
            .chunks(objects, &manifest.everywhere())
            .map(|chunk| chunk.map(as_file))
            .collect::<Result<Vec<_>>>()?;
        self.catalog.arrays.remove(path);
        self.catalog.files.extend(files);
        self.changes.claim(path);
        to.map_or(Ok(()), |metadata| self.create_array(path, metadata))
    }

    fn create_array(&mut self, path: &str, metadata: Arc<ArrayMetadata>) -> Result<()> {
        let below = under(&self.catalog.arrays, path).next().map(|(path, _)| path.as_str());
        if let Some(other) = self.catalog.array_over(path).or(below).filter(|&other| other != path) {
            return Err(invalid!(
                "this array and the one at {other:?} would lie one in the other; delete that first"
            ));
        }
        // Chunks that came ahead of the document are its own now, less any that lie outside it.
        let (mut manifest, mut adopted) = (Manifest::new(Arc::clone(&metadata))?, Vec::new());
        let grid = metadata.layout().write_grid();
        for (key, value) in under(&self.catalog.files, path) {
            let chunk =
                relative(key, path).and_then(|rest| metadata.key_encoding().parse(rest, grid.shape().len()));
            let Some(chunk) = chunk else { continue };
            if grid.chunk_region(&chunk).is_some() {
                manifest.set(manifest.point(&chunk), Some(value.clone()));
            }
            adopted.push(key.clone());
        }
        adopted.iter().for_each(|key| drop(self.catalog.files.remove(key)));
        self.edit_bytes += manifest.edit_bytes();
        self.catalog.arrays.insert(path.to_owned(), manifest.into());
        self.changes.claim(path);
        Ok(())
    }

    /// Whether each place keeps its elements and its encoding under a new document. If not, the document is
    /// refused unless no chunk is affected.
    fn keeps_meaning(&self, objects: &Objects, path: &str, new: Option<&ArrayMetadata>) -> Result<bool> {
        let (manifest, old) = (self.catalog.manifest(path)?, self.catalog.metadata(objects, path)?);
        let refuse = |what: &str| {
            invalid!(
                "this document changes {what} of an array that holds chunks. If the array was shifted or \
                 resized, open it again; otherwise delete it first, or rechunk it"
            )
        };
        let all = manifest.bounds(old.layout().write_grid());
        let new = match new.map_or(Err("the kind"), |new| encoding_change(old, new).map_or(Ok(new), Err)) {
            Ok(new) => new,
            Err(what) if manifest.has_chunk_in(objects, all.clone())? => return Err(refuse(what)),
            Err(_) => return Ok(false),
        };
        let mut is_kept = true;
        let axes = old.layout().write_grid().axes().iter().zip(new.layout().write_grid().axes());
        for (axis, first) in axes.map(|(old, new)| first_recut(old, new)).enumerate() {
            let Some(first) = first else { continue };
            let from = manifest.origin[axis].saturating_add_unsigned(first);
            if manifest.has_chunk_in(objects, all.as_ref().and_then(|all| all.slab(axis, from, i64::MAX)))? {
                return Err(refuse("the chunk edges"));
            }
            is_kept = false;
        }
        Ok(is_kept || manifest.has_chunk_in(objects, all)?)
    }

    fn redescribe(&mut self, objects: &Objects, path: &str, new: Option<Arc<ArrayMetadata>>) -> Result<()> {
        let is_kept = self.keeps_meaning(objects, path, new.as_deref())?;
        let new = match new {
            Some(new) if is_kept => new,
            Some(new) => return self.create_array(path, new),
            None => {
                self.catalog.arrays.remove(path);
                self.changes.claim(path);
                return Ok(());
            }
        };
        let old = self.catalog.metadata(objects, path)?;
        let mut axes = old.layout().write_grid().axes().iter().zip(new.layout().write_grid().axes());
        let is_cut = axes.any(|(old, new)| new.length() < old.length() || first_recut(old, new).is_some());
        let is_renamed = old.dimension_names() != new.dimension_names();
        let fresh_id = (old.fill_value() != new.fill_value()).then(crate::id::Id::random).transpose()?;
        let (old_grid, offsets) = (old.layout().write_grid(), vec![0; new.shape().len()]);
        // Another writer's last chunks may hold anything in the overhang that comes into view.
        let all = self.catalog.manifest(path)?.bounds(old_grid);
        let border = |axis: usize| all.as_ref().and_then(|all| all.slab(axis, all.high[axis], i64::MAX));
        let borders = Vec::from_iter(
            widened_axes(old_grid, new.layout().write_grid(), &offsets).into_iter().filter_map(border),
        );
        if fresh_id.is_some() && !borders.is_empty() {
            return Err(invalid!(
                "this document changes both the fill value and the shape; change one at a time"
            ));
        }
        let manifest = self.catalog.manifest_mut(path)?;
        manifest.relocate(new, &offsets)?;
        manifest.id = fresh_id.unwrap_or(manifest.id);
        borders.into_iter().for_each(|border| self.changes.touch_chunks(path, border));
        if is_cut || is_renamed || fresh_id.is_some() {
            self.changes.claim(path);
        }
        Ok(())
    }
}

/// The first chunk that both axes have, but with different edges.
fn first_recut(old: &GridAxis, new: &GridAxis) -> Option<u64> {
    let shared = 0..old.chunk_count().min(new.chunk_count());
    let mut same = 0;
    for (old, new) in edges_of(old, shared.clone()).into_iter().zip(edges_of(new, shared)) {
        if old != new {
            return Some(same + if old.edge == new.edge { old.count.min(new.count) } else { 0 });
        }
        same += old.count;
    }
    None
}

/// What would make the old chunks read differently, edges aside.
fn encoding_change(old: &ArrayMetadata, new: &ArrayMetadata) -> Option<&'static str> {
    let chain = |array: &ArrayMetadata| array.codecs().iter().map(decoding).collect::<Vec<_>>();
    match () {
        () if old.shape().len() != new.shape().len() => Some("the number of axes"),
        () if old.data_type() != new.data_type() => Some("the data type"),
        () if old.key_encoding() != new.key_encoding() => Some("the chunk keys"),
        () if chain(old) != chain(new) => Some("the codecs"),
        () => None,
    }
}

/// A codec without what a library may add or drop when it writes the document back: defaults, and settings
/// that only the encoder uses.
fn decoding(codec: &CodecSpec) -> Json {
    let mut codec = codec.clone();
    if ["zstd", "gzip", "zlib", "blosc", "bz2", "lz4"].contains(&codec.id()) {
        return codec.id().into();
    }
    codec.configuration.retain(|key, value| {
        !value.is_null()
            && !matches!(
                (key.as_str(), value.as_str()),
                ("endian", Some("little")) | ("index_location", Some("end"))
            )
    });
    for value in ["codecs", "index_codecs"].map(String::from) {
        if let Some(chain) = codec.configuration.get_mut(&value)
            && let Ok(codecs) = CodecSpec::list_from_json(chain)
        {
            *chain = codecs.iter().map(decoding).collect();
        }
    }
    vec![Json::from(codec.id()), codec.configuration.into()].into()
}
