//! Storing a catalog in pages, so that a commit writes only those that changed.

use std::sync::Arc;

use super::Catalog;
use crate::error::corrupt;
use crate::manifest::{Manifest, document_format};
use crate::objects::{Objects, Value};
use crate::path::split;
use crate::wire::{Decoded, Decoder, Encoder, Fault};
use crate::{Result, parallel};

/// A page is cut into pieces of this size once it has twice as much. Documents are much alike, so a piece
/// compresses to about 2 KiB.
const PAGE_BYTES: usize = 16 << 10;

/// A catalog as it was last loaded or saved.
#[derive(Debug, Default)]
pub(super) struct Stored {
    pages: Vec<Page>,
    list: Option<Value>,
}

#[derive(Debug, Clone)]
struct Page {
    first_key: String,
    bytes: Arc<[u8]>,
    value: Value,
}

/// A file, with the manifest of the array that it describes.
pub(crate) struct Entry {
    key: String,
    pub(crate) value: Value,
    pub(crate) manifest: Option<Manifest>,
}

pub(crate) fn decode_page_list(from: &mut Decoder) -> Decoded<Vec<Value>> {
    from.list(Value::decode)
}

pub(crate) fn decode_page(from: &mut Decoder) -> Decoded<Vec<Entry>> {
    from.list(|from| {
        let (key, value) = (from.text()?, Value::decode(from)?);
        let format = || document_format(split(&key).1).ok_or(Fault::Malformed("an array has no document"));
        let manifest = from.option(|from| Manifest::decode(from, format()?))?;
        Ok(Entry { key, value, manifest })
    })
}

impl Catalog {
    pub(crate) fn load(objects: &Objects, list: &Value) -> Result<Self> {
        let loaded = parallel::map(&*objects.store, objects.get_block(list, decode_page_list)?, |value| {
            let page = objects.get_block(&value, |from| Ok((Arc::from(from.rest()), decode_page(from)?)));
            page.map(|page| (value, page))
        })?;
        let (mut catalog, mut pages) = (Self::default(), Vec::new());
        for (value, (bytes, entries)) in loaded {
            let first_key = entries.first().map(|entry| entry.key.clone()).unwrap_or_default();
            for Entry { key, value: content, manifest } in entries {
                let is_next = catalog.files.last_key_value().is_none_or(|(last, _)| *last < key);
                // An export writes to these keys, so none may lead out of its folder.
                if !is_next || zarr_array::store::check_key(&key, String::new).is_err() {
                    return Err(corrupt(
                        objects.describe(&value),
                        "holds a key that is invalid or out of order",
                    ));
                }
                catalog.arrays.extend(manifest.map(|manifest| (split(&key).0.to_owned(), manifest.into())));
                catalog.files.insert(key, content);
            }
            pages.push(Page { first_key, bytes, value });
        }
        catalog.stored = Arc::new(Stored { pages, list: Some(list.clone()) });
        Ok(catalog)
    }

    /// Stores what is not stored yet, and returns the list of pages.
    pub(crate) fn save(&mut self, objects: &Objects) -> Result<Value> {
        self.spill(objects)?;
        let (old, mut pages) = (&self.stored.pages, Vec::new());
        let mut entries =
            self.files.iter().map(|(key, value)| (key, self.encode_entry(key, value))).peekable();
        // Pages keep their boundaries, so that one more key changes one page.
        for at in 0..old.len().max(1) {
            let is_here = |key: &String| old.get(at + 1).is_none_or(|next| *key < next.first_key);
            let group: Vec<_> = std::iter::from_fn(|| entries.next_if(|(key, _)| is_here(key))).collect();
            for piece in cut(&group) {
                let mut page = Encoder::default();
                page.list(piece, |to, (_, entry)| to.append(entry));
                pages.push(match old.get(at).filter(|old| *old.bytes == *page.as_bytes()) {
                    Some(same) => same.clone(),
                    None => Page {
                        first_key: piece[0].0.clone(),
                        bytes: page.as_bytes().into(),
                        value: objects.put_block(&page)?,
                    },
                });
            }
        }
        let is_same = pages.iter().map(|page| &page.value).eq(old.iter().map(|page| &page.value));
        if let Some(list) = self.stored.list.as_ref().filter(|_| is_same) {
            return Ok(list.clone());
        }
        let mut list = Encoder::default();
        list.list(&pages, |to, page| page.value.encode(to));
        let list = objects.put_block(&list)?;
        self.stored = Arc::new(Stored { pages, list: Some(list.clone()) });
        Ok(list)
    }

    fn encode_entry(&self, key: &str, value: &Value) -> Encoder {
        let (path, name) = split(key);
        let manifest =
            self.arrays.get(path).filter(|manifest| Some(manifest.format) == document_format(name));
        let mut to = Encoder::default();
        to.text(key);
        value.encode(&mut to);
        to.option(manifest, |to, manifest| manifest.encode(to));
        to
    }
}

fn cut<T>(entries: &[(T, Encoder)]) -> impl Iterator<Item = &[(T, Encoder)]> {
    let size = |(_, entry): &(T, Encoder)| entry.as_bytes().len();
    let (is_large, mut bytes) = (entries.iter().map(size).sum::<usize>() > 2 * PAGE_BYTES, 0);
    entries.split_inclusive(move |entry| {
        bytes += size(entry);
        let is_full = is_large && bytes >= PAGE_BYTES;
        bytes *= usize::from(!is_full);
        is_full
    })
}
