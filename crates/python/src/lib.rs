//! `zgrid._native`: the engine, as the Python package in `python/zgrid` calls it.
//!
//! - Only conversions live here. The package adds names, defaults, NumPy, pickling and docstrings.
//! - The GIL is released around every call that may take a lock or touch a store.
//! - Every failure becomes one of the exceptions of `zgrid.errors`.
//! - `python/zgrid/_native.pyi` describes this module, and a test keeps the two alike.

mod array;
mod callback;
mod convert;
mod error;
mod foreign;
mod icechunk;
mod job;
mod layout;
mod memory;
mod planning;
mod repository;
mod session;
mod shaping;
mod sliced;
mod store;
mod wait;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        array::Array,
        convert::{format_bytes, parse_bytes},
        icechunk::Icechunk,
        job::{Job, Options, Plan},
        layout::Layout,
        planning::{
            Regions, Steps, chunk_range, guess_chunk_shape, ideal_read_shape, reads_simple, source_read_shape,
        },
        repository::{Ancestry, Repository},
        session::Session,
        store::{Place, Store},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Runs the `zgrid` command, and returns its exit code.
    #[pyfunction]
    fn command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| zgrid::run(arguments))
    }
}
