//! Where decoded values wait between two passes.

mod frame;
mod layout;
mod lease;
mod object;
mod place;

pub(crate) use layout::{Scratch, ScratchLayout};
pub(crate) use lease::Lease;
pub(crate) use place::ScratchPlace;
