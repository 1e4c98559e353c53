//! Runs one stage of one array, from a source's reader to an array of the target. What is published, and when,
//! is the job's business.
//!
//! Workers ask the `scheduler` for work. A read puts decoded boxes into the `buffers` of the batches that it
//! touches, and the `sink` encodes and stores each batch that no read is left for.

mod arena;
mod batch;
mod buffers;
mod open;
mod scheduler;
mod sink;
mod stage;

pub(crate) use stage::{Stage, Transfer, chunk_limit};
