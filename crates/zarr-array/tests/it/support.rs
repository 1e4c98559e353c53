//! What the array tests share.

use std::fmt::Debug;
use std::sync::Arc;

use zarr_array::meta::json::{self, Value};
use zarr_array::store::{MemoryStore, PutMode, Store, StoreExt};
use zarr_array::{Array, ArrayBuilder, DataType, Result};

pub(crate) fn memory() -> Arc<dyn Store> {
    Arc::new(MemoryStore::new())
}

/// Creates the array at the root of a store of its own.
#[track_caller]
pub(crate) fn made(builder: ArrayBuilder) -> Array {
    builder.create(memory(), "").unwrap()
}

pub(crate) fn ints(shape: impl Into<Vec<u64>>) -> ArrayBuilder {
    Array::builder(shape, DataType::Int32)
}

/// Fills the array with 1, 2, 3… and returns those.
#[track_caller]
pub(crate) fn count_up(array: &Array) -> Vec<i32> {
    let values: Vec<i32> = (1..=array.shape().iter().product::<u64>() as i32).collect();
    array.write(.., &values).unwrap();
    values
}

#[track_caller]
pub(crate) fn reopened(array: &Array) -> Array {
    Array::open(array.store().clone(), array.path()).unwrap()
}

#[track_caller]
pub(crate) fn object(store: &Arc<dyn Store>, key: &str) -> Vec<u8> {
    store.get(key, u64::MAX).unwrap().unwrap_or_else(|| panic!("{key} is absent"))
}

#[track_caller]
pub(crate) fn document(store: &Arc<dyn Store>, key: &str) -> Value {
    json::parse(&object(store, key)).unwrap()
}

pub(crate) fn put(store: &Arc<dyn Store>, key: &str, bytes: impl AsRef<[u8]>) {
    store.put(key, bytes.as_ref(), PutMode::Replace).unwrap();
}

/// The keys of the array's stored chunks, and of any other object that is not metadata.
pub(crate) fn chunk_keys(array: &Array) -> Vec<String> {
    let keys = array.store().keys(array.path()).unwrap().into_iter();
    keys.filter(|key| !key.contains("zarr.json") && !key.contains(".z")).collect()
}

/// Everything in a store.
pub(crate) fn contents(store: &Arc<dyn Store>) -> Vec<(String, Vec<u8>)> {
    store.keys("").unwrap().into_iter().map(|key| (key.clone(), object(store, &key))).collect()
}

#[track_caller]
pub(crate) fn fails_with<T: Debug>(outcome: Result<T>, expected: &str) {
    let message = outcome.unwrap_err().to_string();
    assert!(message.contains(expected), "{message:?} lacks {expected:?}");
}
