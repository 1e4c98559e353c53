//! The repository, as its users see it.

mod collection;
mod commits;
mod costs;
mod faults;
mod format;
mod model;
mod moves;
mod races;
mod reverts;
mod roll;
mod store;
mod versions;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use zarr_array::store::{MemoryStore, Store};
use zarr_array::{Array, ArrayBuilder, DataType};
use zarr_manifest::{GcOptions, Repository, Session, Version};

fn repo() -> Repository {
    Repository::create(Arc::new(MemoryStore::new())).unwrap()
}

fn main_of(repo: &Repository) -> Session {
    repo.writable_session("main").unwrap()
}

/// An array of `i32` whose fill value is -1.
fn ints(shape: &[u64]) -> ArrayBuilder {
    Array::builder(shape, DataType::Int32).fill_value(-1)
}

/// Makes an array that holds 0, 1, 2 and so on.
fn counting(session: &Session, path: &str, builder: ArrayBuilder) -> Array {
    let array = builder.create(session.store(), path).unwrap();
    array.write(.., &Vec::from_iter(0..array.shape().iter().product::<u64>() as i32)).unwrap();
    array
}

fn open(session: &Session, path: &str) -> Array {
    Array::open(session.store(), path).unwrap()
}

fn values(session: &Session, path: &str) -> Vec<i32> {
    open(session, path).read(..).unwrap()
}

fn values_at(repo: &Repository, version: impl Into<Version>, path: &str) -> Vec<i32> {
    values(&repo.readonly_session(version).unwrap(), path)
}

fn no_grace() -> GcOptions {
    GcOptions::default().grace(Duration::ZERO)
}

/// Keeps only what branches and tags point at.
fn keep_tips() -> GcOptions {
    no_grace().expire_older_than(SystemTime::now() + Duration::from_secs(1))
}

fn bytes_under(store: &dyn Store, folder: &str) -> u64 {
    let mut bytes = 0;
    let mut add = |_: &str, info: zarr_array::store::ObjectInfo| {
        bytes += info.size;
        std::ops::ControlFlow::Continue(())
    };
    store.list_info(folder, &mut add).unwrap();
    bytes
}

#[track_caller]
fn assert_says<T, E: std::fmt::Display>(outcome: Result<T, E>, words: &str) {
    let message = outcome.err().expect("it should have failed").to_string();
    assert!(message.contains(words), "{message}");
}
