//! Finding the stored objects of a selection, at a cost that follows neither a huge grid nor a huge array.

use std::ops::ControlFlow;

use zarr_meta::ChunkCoord;

use super::Job;
use crate::Result;
use crate::store::StoreErrorKind;

/// So few objects are asked for one by one, whatever the array holds.
const FEW: u128 = 32;
/// Keys that can be listed in about the time that it takes to ask for one object.
const KEYS_PER_PROBE: u128 = 8;

/// The objects of a selection that may be stored.
pub(crate) enum Candidates {
    /// Any of them.
    All,
    /// Exactly these. Their coordinates follow each other, as there may be many millions.
    Listed(Vec<u64>),
}

impl Job<'_> {
    /// Lists the array, but gives up once probing each selected object would have been quicker.
    pub(crate) fn candidates(&self) -> Result<Candidates> {
        let grid = self.stored.objects();
        let probes = self.selected.chunks_spanned(grid);
        if probes <= FEW {
            return Ok(Candidates::All);
        }
        let (mut found, mut budget) = (Vec::new(), probes.saturating_mul(KEYS_PER_PROBE));
        let listed = self.stored.store().list(self.stored.path(), &mut |key| {
            if let Some(object) =
                self.stored.parse_key(key).filter(|object| self.selected.touches(grid, object))
            {
                found.extend_from_slice(&object);
            }
            budget = budget.saturating_sub(1);
            if budget == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        match listed {
            Ok(()) if budget > 0 => Ok(Candidates::Listed(found)),
            Err(error) if error.kind() != StoreErrorKind::Unsupported => Err(error.into()),
            _ => Ok(Candidates::All),
        }
    }

    pub(crate) fn objects<'b>(
        &'b self,
        candidates: &'b Candidates,
    ) -> Box<dyn Iterator<Item = ChunkCoord> + Send + 'b> {
        match candidates {
            Candidates::All => Box::new(self.selected.chunks(self.stored.objects())),
            // A scalar has one object, and is never listed.
            Candidates::Listed(found) => {
                Box::new(found.chunks(self.selected.axes.len()).map(ChunkCoord::from))
            }
        }
    }
}
