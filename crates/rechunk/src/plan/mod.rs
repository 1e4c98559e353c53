//! Chooses how to move an array from one grid to another. Pure: no I/O, no codecs, no clock.
//!
//! The way is `input` → `search` → `geometry` → `schedule` → `order`, and `summary` tells the user. Beside the
//! words of ARCHITECTURE.md it has two of its own:
//!
//! - A *tile* is a box of batches that one sweep over the source fills.
//! - A *section* is what lies between two cuts on each axis: a tile, or a shard that takes several tiles.
//!
//! One writer must own a whole *object*. Without shards, the chunks of a batch count as one object here. All
//! places count from the corner of the selection.
//!
//! The geometries tried never depend on the limits, so more memory never gives a costlier plan.

#![cfg_attr(
    not(feature = "engine"),
    allow(dead_code, unreachable_pub, reason = "the engine reads and exports the rest")
)]

mod advice;
mod appended;
mod array;
mod chunk_set;
mod cuts;
mod geometry;
mod input;
mod load;
mod memory;
mod one_pass;
mod order;
mod partition;
mod pieces;
mod schedule;
mod search;
mod steps;
mod summary;
mod two_pass;
mod views;
mod walk;

pub use appended::Appended;
pub use array::Strategy;
pub use steps::Step;
pub use summary::{DEFAULT_MAX_MEM, Plan};
#[cfg(feature = "engine")]
pub(crate) use {
    advice::count,
    array::Request,
    chunk_set::Wanted,
    geometry::{Geometry, Method},
    input::{IoCost, PlanInput},
    load::Load,
    memory::{Concurrency, staging},
    order::{OpenTile, Read, Sweep},
    partition::AxisPartition,
    schedule::Schedule,
    views::Views,
    walk::{Boxes, boxes_of, counts_within, linear, overlap, unravel, volume},
};
#[cfg(feature = "engine")]
pub use {chunk_set::ChunkSet, input::Slabs};
