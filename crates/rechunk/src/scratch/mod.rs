//! Where decoded values wait between two passes.

mod cache;
mod frame;
mod layout;
mod lease;
mod object;
mod piece;
mod place;
mod released;
mod spill;

pub(crate) use cache::{CacheUse, Written};
pub(crate) use layout::{Contents, Scratch, ScratchLayout};
pub(crate) use lease::Lease;
pub(crate) use piece::PieceCodec;
pub(crate) use place::ScratchPlace;
pub(crate) use spill::Spiller;
