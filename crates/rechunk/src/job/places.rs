//! The rule that source, target and scratch stay apart.

use std::sync::Arc;

use zarr_array::store::Store;

use crate::{Error, Result};

/// A node or a folder, and what it is to the job.
pub(crate) struct Place {
    role: &'static str,
    shown: String,
    /// Equal for one place that is reached in two ways. It ends in a slash.
    real: String,
}

impl Place {
    pub(crate) fn new(role: &'static str, store: &Arc<dyn Store>, path: &str) -> Self {
        // A store with no address is the same only as itself.
        let real =
            store.canonical(path).unwrap_or_else(|| format!("{:p}/{path}", Arc::as_ptr(store).cast::<()>()));
        Self {
            role,
            shown: format!("the {role} {}", store.describe(path)),
            real: format!("{}/", real.trim_end_matches('/')),
        }
    }

    /// Refuses two places that are the same, or one within the other.
    pub(crate) fn check_apart(&self, other: &Self) -> Result<()> {
        let problem = if self.real == other.real {
            format!("{} is also {}", self.shown, other.shown)
        } else if self.real.starts_with(&other.real) {
            format!("{} lies inside {}", self.shown, other.shown)
        } else if other.real.starts_with(&self.real) {
            format!("{} lies inside {}", other.shown, self.shown)
        } else {
            return Ok(());
        };
        Err(Error::Invalid(format!("{problem}; give the {} a place of its own", other.role)))
    }
}
