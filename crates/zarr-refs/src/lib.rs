//! netCDF-3, netCDF-4, HDF5 and kerchunk files as Zarr arrays, read by byte range from any store.
//!
//! - A file is known by its signature, never by its name.
//! - A variable's metadata is that of a Zarr v3 array in which xarray sees what it sees in the file. Its codecs
//!   are those that a copy should get, and not the file's filters.
//! - A variable that can't be read is an error of its own, which leaves the others readable.
//! - Only a chunk that the index lacks reads as fill. Bad bytes give an error, never a panic.
//! - No file leads to another place, unless [`References`] allows it.
//! - Opening a file reads its header. A chunk index is read when it is first needed.
//!
//! ```
//! use std::sync::Arc;
//! use zarr_array::store::{MemoryStore, PutMode, Store};
//! use zarr_refs::{File, References};
//!
//! let references = r#"{
//!     "x/.zarray": {"zarr_format": 2, "shape": [3], "chunks": [3], "dtype": "|u1", "order": "C",
//!                   "fill_value": null, "compressor": null, "filters": null},
//!     "x/0": "base64:AQID"
//! }"#;
//! let store = Arc::new(MemoryStore::new());
//! store.put("small.json", references.as_bytes(), PutMode::Replace)?;
//!
//! let mut file = File::open(store, "small.json", &References::default())?;
//! let (path, variable) = file.variables.remove(0);
//! let mut values = Vec::new();
//! variable?.read(&[1..3], &mut values, &mut Vec::new())?;
//! assert_eq!((path.as_str(), values), ("x", vec![2, 3]));
//! # Ok::<(), zarr_array::store::StoreError>(())
//! ```

mod attributes;
mod contents;
mod element;
mod fault;
mod file;
mod filters;
mod hdf5;
mod index;
mod kerchunk;
mod limits;
mod netcdf3;
mod object;
mod open;
mod reader;
mod references;
mod signature;
mod variable;

#[doc(hidden)]
pub use contents::{Block, Buffers, Contents, Costs, Fetched, Values, slab_shape};
pub use file::File;
#[doc(hidden)]
pub use index::KEPT_INDEX_BYTES;
pub use references::References;
#[doc(hidden)]
pub use signature::format_of;
pub use variable::Variable;
