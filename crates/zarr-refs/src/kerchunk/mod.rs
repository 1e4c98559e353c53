//! kerchunk's references: the keys of a Zarr store, each with its bytes or the place where they lie.

mod parse;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use zarr_array::store::{ByteRange, join_key};
use zarr_codecs::Chain;
use zarr_meta::json::{self, Value};
use zarr_meta::limits::{MAX_DEPTH, MAX_DOCUMENT_BYTES};
use zarr_meta::{ArrayMetadata, CodecSpec, NodeMetadata, ZarrFormat};

use self::parse::{Document, Reference};
use crate::contents::{Chunked, Contents, Decoder, Locator, Storage};
use crate::element::Element;
use crate::fault::{Result, damaged, too_large, unsupported};
use crate::file::check_name;
use crate::index::{Entry, Index, Numbering};
use crate::limits::{MAX_NODES, MAX_REFERENCES_BYTES};
use crate::object::Object;
use crate::reader::Reader;
use crate::signature::without_bom;
use crate::{File, References, Variable};

pub(crate) fn read(
    object: &Arc<Object>,
    reader: &Reader<'_>,
    allowed: &References,
    file: &mut File,
) -> Result<()> {
    if reader.size() > MAX_REFERENCES_BYTES {
        return Err(too_large!(
            "it has more than {MAX_REFERENCES_BYTES} bytes of references, which is the limit"
        ));
    }
    let document = Document::parse(without_bom(&reader.bytes(0, reader.size())?))?;
    let mut places = Places { urls: document.urls(), allowed, opened: HashMap::new() };

    // Each node's documents by name, and the other keys.
    let (mut nodes, mut others) = (BTreeMap::<&str, BTreeMap<&str, &Reference>>::new(), Vec::new());
    for (key, reference) in &document.references {
        match key.rsplit_once('/').unwrap_or(("", key)) {
            (_, ".zmetadata") => {}
            (path, name) if NodeMetadata::DOCUMENTS.contains(&name) => {
                nodes.entry(path).or_default().insert(name, reference);
            }
            _ => others.push((&**key, reference)),
        }
    }
    if nodes.is_empty() {
        return Err(unsupported!("it is JSON, but holds no kerchunk references to an array; check the path"));
    }
    if nodes.len() > MAX_NODES || nodes.keys().any(|path| path.matches('/').count() >= MAX_DEPTH) {
        return Err(too_large!(
            "it passes the limit of {MAX_NODES} groups and variables, or {MAX_DEPTH} levels"
        ));
    }
    others.sort_unstable_by_key(|(key, _)| *key);

    let (mut groups, mut claimed) = (BTreeMap::new(), 0);
    for (&path, documents) in &nodes {
        let stem = if path.is_empty() { String::new() } else { format!("{path}/") };
        let below = &others[others.partition_point(|(key, _)| **key < *stem)..];
        let below = &below[..below.partition_point(|(key, _)| key.starts_with(&stem))];
        let checked = path.split('/').filter(|_| !path.is_empty()).try_for_each(check_name);
        let variable = match checked.and_then(|()| places.metadata(documents)) {
            Ok(NodeMetadata::Group(group)) => {
                groups.insert(path, group.attributes().clone());
                continue;
            }
            Ok(NodeMetadata::Array(array)) => {
                let chunks = below.iter().map(|(key, reference)| (&key[stem.len()..], *reference));
                places.variable(object, path, array, chunks)
            }
            Err(fault) => Err(fault),
        };
        claimed += below.len();
        file.add(object, path.to_owned(), variable)?;
    }
    if claimed < others.len() {
        file.warnings
            .push((String::new(), format!("{} of its keys belong to no array", others.len() - claimed)));
    }
    // A group may have no document of its own.
    for path in nodes.keys().filter(|path| !path.is_empty()) {
        for parent in path.match_indices('/').map(|(end, _)| &path[..end]).chain([""]) {
            if nodes.contains_key(parent) && !groups.contains_key(parent) {
                return Err(damaged!("{path:?} lies within {parent:?}, which is no group"));
            }
            groups.entry(parent).or_default();
        }
    }
    file.groups.extend(groups.into_iter().map(|(path, attributes)| (path.to_owned(), attributes)));
    Ok(())
}

/// The files that the references name.
struct Places<'a> {
    urls: Vec<String>,
    allowed: &'a References,
    opened: HashMap<u32, Arc<Object>>,
}

impl Places<'_> {
    fn object(&mut self, url: u32) -> Result<Arc<Object>> {
        if let Some(object) = self.opened.get(&url) {
            return Ok(Arc::clone(object));
        }
        let object = Object::referred(&self.urls[url as usize], self.allowed)?;
        Ok(Arc::clone(self.opened.entry(url).or_insert(object)))
    }

    fn document(&mut self, reference: &Reference) -> Result<Value> {
        let (url, range) = match *reference {
            Reference::Inline(ref bytes) => return Ok(json::parse(bytes)?),
            Reference::Range { url, len: Entry::WHOLE, .. } => {
                (url, ByteRange::Whole { limit: MAX_DOCUMENT_BYTES })
            }
            Reference::Range { url, offset, len } => {
                (url, ByteRange::Span(offset..offset.saturating_add(len.min(MAX_DOCUMENT_BYTES))))
            }
        };
        let mut bytes = Vec::new();
        self.object(url)?.pin()?.read(range, &mut bytes)?;
        Ok(json::parse(&bytes)?)
    }

    fn metadata(&mut self, documents: &BTreeMap<&str, &Reference>) -> Result<NodeMetadata> {
        let mut document =
            |name: &str| documents.get(name).map(|reference| self.document(reference)).transpose();
        if let Some(node) = document("zarr.json")? {
            return Ok(NodeMetadata::from_v3_json(node)?);
        }
        let (array, attributes) = (document(".zarray")?, document(".zattrs")?);
        let is_array = array.is_some();
        Ok(NodeMetadata::from_v2_json(
            is_array,
            array.unwrap_or_else(|| json::json!({"zarr_format": 2})),
            attributes,
        )?)
    }

    fn variable<'a>(
        &mut self,
        file: &Arc<Object>,
        path: &str,
        stored: ArrayMetadata,
        chunks: impl Iterator<Item = (&'a str, &'a Reference)>,
    ) -> Result<Variable> {
        let (shape, chain) = (stored.shape().to_vec(), Chain::for_array(&stored)?);
        let chunk_shape = stored.layout().write_grid().chunk_shape();
        let chunk_shape = chunk_shape.ok_or_else(|| unsupported!("its chunks are not all of one shape"))?;
        let numbering = Numbering::new(&shape, &chunk_shape)?;

        // The first object is for the chunks that the references hold themselves.
        let (mut inline, mut objects, mut numbers) = (Vec::new(), Vec::new(), HashMap::new());
        let mut entries = Vec::new();
        for (key, reference) in chunks {
            let chunk = stored.key_encoding().parse(key, shape.len());
            let Some(number) = chunk.and_then(|chunk| numbering.number(&chunk)) else {
                return Err(damaged!("the key {:?} is no chunk of it", join_key(path, key)));
            };
            let (object, offset, len) = match *reference {
                Reference::Inline(ref bytes) => {
                    inline.extend_from_slice(bytes);
                    (0, (inline.len() - bytes.len()) as u64, bytes.len() as u64)
                }
                Reference::Range { url, offset, len } => {
                    if let std::collections::hash_map::Entry::Vacant(slot) = numbers.entry(url) {
                        objects.push(self.object(url)?);
                        slot.insert(objects.len() as u32);
                    }
                    (numbers[&url], offset, len)
                }
            };
            entries.push(Entry { number, offset, len, object, mask: 0 });
        }
        objects.insert(0, Object::inline(&inline)?);

        let element = Element::unchanged(chain.item_size());
        let storage = Storage::Chunked(Box::new(Chunked {
            chunk_shape,
            extent: shape.clone(),
            numbering,
            objects,
            locator: Locator::Listed(Arc::new(Index::new(entries)?)),
            unwritten: Vec::new(),
            beyond: Vec::new(),
            omits_unwritten: true,
            decoder: Decoder::Zarr(chain),
        }));
        let contents = Contents {
            file: Arc::clone(file),
            path: path.to_owned(),
            shape,
            element,
            storage,
            strings: None,
        };
        let codec = core_codec(&stored);
        let metadata = stored.into_format(ZarrFormat::V3)?.with_codecs(vec![codec])?;
        let metadata = metadata.with_key_encoding(zarr_meta::ChunkKeyEncoding::DEFAULT)?;
        Ok(Variable { metadata, contents, float32_attributes: Vec::new(), enum_members: Vec::new() })
    }
}

/// The array's compressor as a core Zarr codec if it is one, and otherwise zstd.
fn core_codec(array: &ArrayMetadata) -> CodecSpec {
    let core = |codec: CodecSpec| match codec.id() {
        "gzip" | "zlib" => Some(CodecSpec::gzip(
            codec.configuration.get("level").and_then(Value::as_u64).unwrap_or(5).min(9) as u32,
        )),
        _ => matches!(&*codec.name, "zstd" | "blosc").then_some(codec),
    };
    array.chunk_codecs().into_iter().find_map(core).unwrap_or_else(|| CodecSpec::zstd(3))
}
