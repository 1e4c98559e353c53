//! A folder of stores, with an `index.json` that gives each array's hash.

use std::path::{Path, PathBuf};

use grid_introspect::meta::json;
use grid_introspect::store::{self, StoreOptions};
use grid_introspect::{Array, DataType};
use ring::digest::{Context, SHA256};

pub(crate) type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

pub(crate) struct Entry {
    pub(crate) name: String,
    store: PathBuf,
    path: String,
    pub(crate) shape: Vec<u64>,
    /// `None` where zarr-python can't say what the values are.
    pub(crate) hash: Option<String>,
}

impl Entry {
    pub(crate) fn open(&self) -> Outcome<Array> {
        Ok(Array::open(store::open(self.store.to_str().unwrap(), &StoreOptions::new())?, &self.path)?)
    }
}

pub(crate) fn entries(folder: &Path) -> Vec<Entry> {
    let index = json::parse(&std::fs::read(folder.join("index.json")).unwrap()).unwrap();
    let entry = |line: &json::Value| {
        let [store, path] = ["store", "array"].map(|member| line[member].as_str().unwrap());
        Entry {
            name: store::join_key(store, path),
            store: folder.join(store),
            path: path.to_owned(),
            shape: line["shape"].as_array().unwrap().iter().map(|len| len.as_u64().unwrap()).collect(),
            hash: line["sha256"].as_str().map(str::to_owned),
        }
    };
    index.as_array().unwrap().iter().map(entry).collect()
}

/// SHA-256 of the elements in C order: little-endian, or for text and bytes each as UTF-8 without padding,
/// after its length as a u32.
pub(crate) fn hash(array: &Array) -> Outcome<String> {
    let (values, mut digest) = (array.read_raw(..)?, Context::new(&SHA256));
    let mut counted = |item: &[u8]| digest.update(&[&(item.len() as u32).to_le_bytes(), item].concat());
    match values.data_type() {
        DataType::String | DataType::Bytes => values.iter().for_each(counted),
        DataType::NullTerminatedBytes(_) => {
            values
                .iter()
                .for_each(|item| counted(&item[..item.iter().rposition(|&b| b != 0).map_or(0, |at| at + 1)]));
        }
        DataType::FixedUtf32(_) => values.iter().for_each(|item| {
            let characters =
                item.as_chunks().0.iter().map(|&code| char::from_u32(u32::from_ne_bytes(code)).unwrap());
            counted(characters.collect::<String>().trim_end_matches('\0').as_bytes());
        }),
        _ => digest.update(values.as_packed().filter(|_| cfg!(target_endian = "little")).unwrap()),
    }
    Ok(digest.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect())
}
