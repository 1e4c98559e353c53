//! Stores that other implementations wrote give the values that zarr-python reads from them, also
//! after a rechunk, and from one kind of store to another.

mod corpus;
mod failures;
mod hashes;
mod released_names;
mod transfers;
