//! What must change in a copy so that it means what its source meant.

mod changes;
mod crop;
mod lossy;
mod raster;
mod variants;

pub use changes::{Changes, Request};
pub use crop::Crop;
pub use lossy::{Spared, without_harm};
pub use raster::keys_in as placing_keys;
pub use variants::{RegionIndex, VariantArrays};
