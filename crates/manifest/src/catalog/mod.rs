//! Everything in one version of a hierarchy: its documents and other files, and each array's manifest.
//!
//! No array lies under another, and no file has the key of a chunk of one.

mod pages;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use zarr_meta::ArrayMetadata;

use self::pages::Stored;
pub(crate) use self::pages::{decode_page, decode_page_list};
use crate::changes::Changes;
use crate::error::corrupt;
use crate::manifest::{Manifest, parse_array};
use crate::objects::{Objects, Value};
use crate::path::{ancestors, relative, split, under, within};
use crate::tree::Point;
use crate::{Error, Result};

/// Clones share their manifests until one of them writes.
#[derive(Debug, Clone, Default)]
pub(crate) struct Catalog {
    pub(crate) files: BTreeMap<String, Value>,
    pub(crate) arrays: BTreeMap<String, Arc<Manifest>>,
    stored: Arc<Stored>,
}

/// What a key names.
pub(crate) enum Target<'a> {
    File,
    Chunk {
        array: &'a str,
        point: Point,
    },
    /// A chunk past the end of its array.
    Outside {
        array: &'a str,
    },
}

impl Catalog {
    /// The array at or above `path`.
    pub(crate) fn array_over<'a>(&self, path: &'a str) -> Option<&'a str> {
        ancestors(path).find(|path| self.arrays.contains_key(*path))
    }

    pub(crate) fn manifest(&self, path: &str) -> Result<&Arc<Manifest>> {
        self.arrays.get(path).ok_or_else(|| self.no_array(path))
    }

    pub(crate) fn manifest_mut(&mut self, path: &str) -> Result<&mut Manifest> {
        let manifest = self.arrays.get_mut(path).map(Arc::make_mut);
        manifest.ok_or_else(|| Error::NotFound(format!("there is no array at {path:?}")))
    }

    fn no_array(&self, path: &str) -> Error {
        let names = || self.arrays.keys().map(String::as_str);
        let hint = match (zarr_meta::text::closest(path, names()), names().next()) {
            (Some(close), _) => format!("did you mean {close:?}?"),
            (None, Some(first)) => format!("name one, such as {first:?}"),
            (None, None) => "this version holds none".to_owned(),
        };
        Error::NotFound(format!("there is no array at {path:?}; {hint}"))
    }

    /// An array's metadata; without its attributes, in Zarr v2.
    pub(crate) fn metadata(&self, objects: &Objects, path: &str) -> Result<&Arc<ArrayMetadata>> {
        let manifest = self.manifest(path)?;
        if let Some(metadata) = manifest.metadata.get() {
            return Ok(metadata);
        }
        let key = manifest.document_key(path);
        let place = || format!("{} in {}", key, objects.store.describe(""));
        let document = self.files.get(&key).map(|value| objects.get(value)).transpose()?.unwrap_or_default();
        let metadata = parse_array(manifest.format, &document)
            .map_err(|cause| zarr_array::Error::metadata(place(), cause))?
            .filter(|metadata| manifest.fits(metadata.layout().write_grid()))
            .ok_or_else(|| corrupt(place(), "doesn't describe the array that the snapshot holds"))?;
        Ok(manifest.metadata.get_or_init(|| Arc::new(metadata)))
    }

    pub(crate) fn locate<'a>(&self, objects: &Objects, key: &'a str) -> Result<Target<'a>> {
        let (folder, name) = split(key);
        // A document must stay readable even if this version of zgrid can't parse it.
        let could_be_chunk = name == "c" || name.ends_with(|last: char| last.is_ascii_digit());
        let Some(array) = self.array_over(folder).filter(|_| could_be_chunk) else { return Ok(Target::File) };
        let metadata = self.metadata(objects, array)?;
        let axes = metadata.layout().write_grid().axes();
        let chunk = relative(key, array).and_then(|rest| metadata.key_encoding().parse(rest, axes.len()));
        Ok(match chunk {
            None => Target::File,
            Some(chunk) if chunk.iter().zip(axes).all(|(&index, axis)| index < axis.chunk_count()) => {
                Target::Chunk { array, point: self.manifest(array)?.point(&chunk) }
            }
            Some(_) => Target::Outside { array },
        })
    }

    /// Takes out all that is at or under `path`.
    pub(crate) fn remove(&mut self, path: &str) -> Self {
        let part = self.part(path);
        part.files.keys().for_each(|key| drop(self.files.remove(key)));
        part.arrays.keys().for_each(|path| drop(self.arrays.remove(path)));
        part
    }

    fn part(&self, path: &str) -> Self {
        Self {
            files: under(&self.files, path).map(|(key, value)| (key.clone(), value.clone())).collect(),
            arrays: within(&self.arrays, path).map(|(path, array)| (path.clone(), array.clone())).collect(),
            stored: Arc::default(),
        }
    }

    pub(crate) fn edit_bytes(&self) -> usize {
        self.arrays.values().map(|manifest| manifest.edit_bytes()).sum()
    }

    pub(crate) fn spill(&mut self, objects: &Objects) -> Result<()> {
        let mut edited = self.arrays.values_mut().filter(|manifest| manifest.edit_bytes() > 0);
        edited.try_for_each(|manifest| Arc::make_mut(manifest).spill(objects))
    }

    /// Takes from `source` all that `taken` names. Both catalogs come from one version, this one by `own`,
    /// and the two sets of changes don't conflict: so where one side touched something, it is right.
    pub(crate) fn take_changes(
        &mut self,
        objects: &Objects,
        budget: usize,
        own: &Changes,
        source: &Self,
        taken: &Changes,
    ) -> Result<()> {
        for path in &taken.claims {
            self.remove(path);
            let part = source.part(path);
            self.files.extend(part.files);
            self.arrays.extend(part.arrays);
        }
        for (path, boxes) in &taken.chunks {
            let (from, into) = (source.manifest(path)?, self.manifest_mut(path)?);
            if !own.chunks.contains_key(path) {
                let metadata = std::mem::take(&mut into.metadata);
                into.clone_from(from);
                into.metadata = metadata;
                continue;
            }
            for window in boxes.boxes() {
                into.clear(objects, budget, window)?;
                for chunk in from.chunks(objects, window) {
                    let (point, value) = chunk?;
                    into.set_within(objects, budget, point, Some(value))?;
                }
            }
        }
        for key in &taken.files {
            match source.files.get(key) {
                Some(value) => self.files.insert(key.clone(), value.clone()),
                None => self.files.remove(key),
            };
            if let Some(manifest) = self.arrays.get_mut(split(key).0) {
                Arc::make_mut(manifest).metadata = OnceLock::new();
            }
        }
        Ok(())
    }

    /// Whether two catalogs hold the same bytes under a file's key, or both nothing.
    pub(crate) fn agrees(&self, objects: &Objects, other: &Self, key: &str) -> bool {
        match (self.files.get(key), other.files.get(key)) {
            (Some(a), Some(b)) if a != b && a.len() == b.len() => {
                matches!((objects.get(a), objects.get(b)), (Ok(a), Ok(b)) if a == b)
            }
            (a, b) => a == b,
        }
    }
}
