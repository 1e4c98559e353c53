//! Taking values away. An absent object is already blank, so only stored ones are visited.

use std::sync::atomic::{AtomicU64, Ordering};

use super::write::Source;
use super::{Job, Mapping};
use crate::driver::{ChunkReader, Worker};
use crate::locks::NodeId;
use crate::{Raw, Result};

impl Job<'_> {
    fn fill(&self) -> Raw<'_> {
        let chain = self.stored.chain();
        Raw::Repeat(chain.value(chain.fill(), &[]))
    }

    /// Writes the fill value to the selected elements.
    pub(crate) fn erase(&self, id: NodeId) -> Result<()> {
        self.write_objects(id, self.fill(), self.objects(&self.candidates()?))
    }

    /// As [`erase`](Self::erase), for elements that are most likely blank already: objects are looked at
    /// first, and left alone if they are. Returns how many weren't.
    pub(crate) fn blank(&self, id: NodeId) -> Result<u64> {
        let (source, changed) =
            (Source { values: self.fill(), extent: self.selected.extent() }, AtomicU64::new(0));
        self.run(self.objects(&self.candidates()?), |object, worker| {
            let (_held, key) = (id.lock_object(&object), self.stored.key(&object));
            if self.is_blank(&object, &source.extent, worker)? {
                return Ok(());
            }
            changed.fetch_add(1, Ordering::Relaxed);
            match self.selected.covers(self.stored.objects(), &object) {
                true => Ok(self.stored.store().delete(&key)?),
                false => self.write_object(&object, &source, 1, worker),
            }
        })?;
        Ok(changed.into_inner())
    }

    fn is_blank(&self, object: &[u64], extent: &[u64], worker: &mut Worker<'_>) -> Result<bool> {
        if self.selected.covers(self.stored.objects(), object) {
            self.advance(self.stored.objects(), object)?;
            // A leftover is never decoded, as it may be of another shape.
            return Ok(self.stored.store().stat(&self.stored.key(object))?.is_none());
        }
        let (chain, reader, mut is_blank) = (self.stored.chain(), ChunkReader::new(self.stored), true);
        for chunks in self.batches(object) {
            self.visit_batch(&reader, &chunks, worker, |chunk, encoded, workspace| {
                let Some(encoded) = encoded.filter(|_| is_blank) else { return Ok(()) };
                let mapping = Mapping::new(self.selected, extent, &self.declared(chunk));
                let (elements, heap) = self.decoded((chunk, &mapping.shape), encoded, workspace)?;
                let size = chain.item_size();
                mapping.for_each_run(|element, _, count| {
                    is_blank &= chain.is_fill(&elements[element * size..][..count * size], heap);
                });
                Ok(())
            })?;
            if !is_blank {
                break;
            }
        }
        Ok(is_blank)
    }

    /// Deletes every object that the selection touches.
    pub(crate) fn delete_objects(&self) -> Result<()> {
        self.run(self.objects(&self.candidates()?), |object, _| {
            self.stored.store().delete(&self.stored.key(&object))?;
            self.advance(self.stored.objects(), &object)
        })
    }
}
