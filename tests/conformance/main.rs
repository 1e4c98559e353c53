//! Stores that other implementations wrote give the values that zarr-python reads from them.

mod corpus;
mod hashes;
