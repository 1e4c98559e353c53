//! Telling what an object under a node is, so that none is passed over in silence.

use zarr_meta::{ArrayMetadata, ChunkCoord, ChunkKeyEncoding, NodeMetadata, text};

use super::documents::JOB_RECORD;
use crate::store::Store;
use crate::{Error, Result};

/// Starts the name of the folder that an unfinished job keeps in its target. Zarr reserves such names.
pub const JOB_FOLDER: &str = "__zgrid-job";
/// In an array that was copied from a repository, the note that says from which snapshot.
pub const SOURCE_NOTE: &str = "zgrid-source.json";

/// Files that a message names.
const NAMED: usize = 3;
/// Files that are looked at, to find a broken link among them.
const PROBED: u64 = 256;

/// What an object is to the node that it lies in.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum KeyKind {
    /// Metadata.
    Document,
    /// A chunk or a shard.
    Chunk(ChunkCoord),
    /// A chunk that a shrink has left outside its array.
    Outside,
    /// What a file manager, an archiver or zgrid itself leaves behind.
    Litter,
    /// Anything else.
    Other,
}

impl KeyKind {
    /// Of a key that counts from an array's folder, or with `None` from a group's.
    pub fn of(array: Option<&ArrayMetadata>, key: &str) -> Self {
        if let Some(array) = array
            && let Some(chunk) = array.key_encoding().parse(key, array.shape().len())
        {
            let mut axes = array.layout().write_grid().axes().iter().zip(chunk.iter());
            let is_inside = axes.all(|(axis, &index)| index < axis.chunk_count());
            return if is_inside { Self::Chunk(chunk) } else { Self::Outside };
        }
        if NodeMetadata::DOCUMENTS.contains(&key) {
            Self::Document
        } else if key.split('/').any(is_litter) {
            Self::Litter
        } else {
            Self::Other
        }
    }
}

pub(super) fn is_litter(name: &str) -> bool {
    [".DS_Store", "Thumbs.db", "desktop.ini", "__MACOSX", JOB_RECORD, SOURCE_NOTE].contains(&name)
        || ["._", ".nfs0", JOB_FOLDER].iter().any(|start| name.starts_with(start))
        || name.ends_with("_$folder$")
}

/// Files that are no part of any node.
#[derive(Debug, Clone, Default)]
pub struct Files {
    /// How many there are.
    pub count: u64,
    /// The places of the first few, by name.
    first: Vec<String>,
    /// The place of one that can't be read, such as a link to a disk that isn't mounted. It may stand for a node.
    pub unreadable: Option<String>,
}

impl Files {
    /// Adds one. A key that ends in a slash stands for a whole folder.
    pub fn note(&mut self, store: &dyn Store, key: &str) {
        let is_probed = self.count < PROBED && store.profile().requests == 0 && !key.ends_with('/');
        let unreadable = (is_probed && matches!(store.stat(key), Ok(None))).then(|| store.describe(key));
        self.merge(&Self { count: 1, first: vec![store.describe(key)], unreadable });
    }

    /// Adds others.
    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.first.extend_from_slice(&other.first);
        self.first.sort();
        self.first.truncate(NAMED);
        if self.unreadable.is_none() {
            self.unreadable.clone_from(&other.unreadable);
        }
    }

    /// Such as `2 files that are not Zarr (a.txt, b.txt)`; `None` if there are none.
    pub fn summary(&self) -> Option<String> {
        let more = if self.count > NAMED as u64 { ", …" } else { "" };
        let (files, verb) = (text::plural(self.count, "file"), if self.count == 1 { "is" } else { "are" });
        (self.count > 0).then(|| format!("{files} that {verb} not Zarr ({}{more})", self.first.join(", ")))
    }
}

/// Sorts the keys of one array as a listing gives them, and finds chunks that a reader would miss.
#[derive(Debug)]
pub struct ArrayKeys<'a> {
    store: &'a dyn Store,
    path: String,
    array: &'a ArrayMetadata,
    documents: u64,
    has_chunks: bool,
    /// A key that would be a chunk's with another separator or prefix.
    misnamed: Option<String>,
    /// A file where a folder of chunks belongs.
    false_folder: Option<String>,
    other: Files,
}

impl<'a> ArrayKeys<'a> {
    /// For the array at `path`.
    pub fn new(store: &'a dyn Store, path: &str, array: &'a ArrayMetadata) -> Self {
        let (path, other) = (path.to_owned(), Files::default());
        Self {
            store,
            path,
            array,
            documents: 0,
            has_chunks: false,
            misnamed: None,
            false_folder: None,
            other,
        }
    }

    /// Takes the full key of an object in the array, and its size.
    pub fn note(&mut self, key: &str, size: u64) -> KeyKind {
        let name = key[self.path.len()..].trim_start_matches('/');
        let kind = KeyKind::of(Some(self.array), name);
        match kind {
            KeyKind::Document => self.documents += 1,
            KeyKind::Chunk(_) => self.has_chunks = true,
            KeyKind::Outside | KeyKind::Litter => {}
            // A bucket's console marks a folder with an empty object. On a disk it may also be all that is left of one.
            KeyKind::Other if self.is_chunk_folder(name) && size == 0 => {
                if self.store.profile().requests == 0 {
                    self.other.note(self.store, key);
                }
            }
            KeyKind::Other if self.is_chunk_folder(name) => self.false_folder = Some(key.to_owned()),
            KeyKind::Other => {
                if self.misnamed.as_ref().is_none_or(|first| name < first.as_str()) && self.is_misnamed(name)
                {
                    self.misnamed = Some(name.to_owned());
                }
                self.other.note(self.store, key);
            }
        }
        kind
    }

    fn is_chunk_folder(&self, name: &str) -> bool {
        let (encoding, rank) = (self.array.key_encoding(), self.array.shape().len());
        encoding.separator() == '/'
            && (1..=rank).any(|more| encoding.parse(&(name.to_owned() + &"/0".repeat(more)), rank).is_some())
    }

    fn is_misnamed(&self, name: &str) -> bool {
        let (nested, rank) = (name.replace('.', "/"), self.array.shape().len());
        [ChunkKeyEncoding::DEFAULT, ChunkKeyEncoding::V2_NESTED]
            .iter()
            .any(|keys| keys.parse(&nested, rank).is_some())
    }

    /// The documents so far.
    pub fn documents(&self) -> u64 {
        self.documents
    }

    /// The files that are no part of the array.
    ///
    /// # Errors
    /// If its chunks are out of reach, or named otherwise than its metadata says. They would read as fill.
    pub fn finish(self) -> Result<Files> {
        let refuse = |key: &str, problem| {
            Error::metadata(self.store.describe(key), zarr_meta::Error::Invalid(problem))
        };
        if let Some(key) = &self.false_folder {
            let problem = "a folder of chunks belongs here, but this is a file or a link whose target is missing; \
                           mount or restore the folder";
            return Err(refuse(key, problem.to_owned()));
        }
        match &self.misnamed {
            Some(name) if !self.has_chunks => {
                let expected = self.array.key_encoding().key(&vec![0; self.array.shape().len()].into());
                let cure = match self.array.format() {
                    zarr_meta::ZarrFormat::V2 => {
                        "set \"dimension_separator\" in .zarray to the one that they have"
                    }
                    _ => "set \"chunk_key_encoding\" in zarr.json to the one that they have",
                };
                let problem =
                    format!("its chunks have keys like {name:?}, but its metadata says {expected:?}; {cure}");
                Err(refuse(&self.path, problem))
            }
            _ => Ok(self.other),
        }
    }
}
