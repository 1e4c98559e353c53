//! What an append does to the length of its target.

use std::fmt;

use zarr_meta::json::{Value, json};
use zarr_meta::text;

/// The steps of an append, along its dimension.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Appended {
    /// The dimension.
    pub dimension: String,
    /// The steps that the target had; 0 if it was missing.
    pub stored: u64,
    /// The steps that it gains.
    pub added: u64,
    /// The steps of the source that it had already, and that are only compared.
    pub repeated: u64,
}

impl Appended {
    pub(super) fn to_json(&self) -> Value {
        json!({"dimension": self.dimension, "stored": self.stored, "added": self.added, "repeated": self.repeated})
    }
}

impl fmt::Display for Appended {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (added, dimension) = (text::plural(self.added, "step"), text::escape(&self.dimension));
        write!(f, "{added} along {dimension}, to make {}", text::count(self.stored + self.added))?;
        if self.repeated > 0 {
            write!(f, " ({} already there)", text::count(self.repeated))?;
        }
        Ok(())
    }
}
