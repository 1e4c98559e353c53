//! Reading the selected elements.
//!
//! Workers write to one result without a lock. That is sound because each place takes exactly one element,
//! each element lies in exactly one chunk, and each chunk is visited once.

use std::ops::Range;
use std::sync::Mutex;

use zarr_codecs::strided::SharedSlice;
use zarr_meta::Region;

use super::{Chunks, Job, Mapping};
use crate::driver::{ChunkReader, EncodedChunks, Worker, Workspace, for_each_index, lock};
use crate::store::StoreErrorKind;
use crate::{Error, Result};

impl Job<'_> {
    /// Fetches a batch, and calls `visit` with each touched chunk and its bytes, `None` if it is absent.
    pub(crate) fn visit_batch(
        &self,
        reader: &ChunkReader<'_>,
        chunks: &[Range<u64>],
        worker: &mut Worker<'_>,
        mut visit: impl FnMut(&[u64], Option<&[u8]>, &mut Workspace) -> Result<()>,
    ) -> Result<()> {
        let touches = |chunk: &[u64]| self.touches(chunk);
        let mut visit_all = |chunks: &[Range<u64>], encoded: &EncodedChunks, workspace: &mut Workspace| {
            let mut next = 0..;
            for_each_index(chunks, |chunk| {
                let encoded = next.next().and_then(|nth| encoded.get(nth));
                if touches(chunk) {
                    visit(chunk, encoded, workspace)?;
                    self.advance(self.stored.chunks(), chunk)?;
                }
                Ok(())
            })
        };
        let has_share = self.budget.is_some_and(|budget| budget.waiting_strings.is_some());
        match reader.fetch_where(chunks, &touches, &mut worker.input) {
            Ok(()) => worker.permit.compute(|workspace| visit_all(chunks, &worker.input, workspace)),
            // Strings that pass a worker's share are fetched with the only permit in hand, so one chunk at a time.
            Err(Error::Store(error)) if has_share && error.kind() == StoreErrorKind::TooLarge => {
                worker.permit.compute(|workspace| {
                    let (reader, mut encoded) = (ChunkReader::new(self.stored), EncodedChunks::default());
                    for_each_index(chunks, |chunk| {
                        let chunk = Vec::from_iter(chunk.iter().map(|&index| index..index + 1));
                        reader.fetch_where(&chunk, &touches, &mut encoded)?;
                        visit_all(&chunk, &encoded, workspace)
                    })
                })
            }
            Err(error) => Err(error),
        }
    }

    /// The elements that a chunk is stored with.
    pub(crate) fn declared(&self, chunk: &[u64]) -> Region {
        let axes = self.stored.chunks().axes().iter().zip(chunk);
        axes.map(|(axis, &index)| axis.declared_span(index).unwrap_or(0..0)).collect()
    }

    fn all_batches(&self) -> impl Iterator<Item = Chunks> + Send {
        self.selected.chunks(self.stored.objects()).flat_map(|object| self.batches(&object))
    }

    /// Fills `out`, which has the size of the values. If it `is_zeroed`, a fill value of zero is left unwritten.
    pub(crate) fn read_packed(&self, out: &mut [u8], is_zeroed: bool) -> Result<()> {
        let (chain, extent, out) = (self.stored.chain(), self.selected.extent(), SharedSlice::new(out));
        let needs_fill = !is_zeroed || chain.fill().iter().any(|&byte| byte != 0);
        let absent = |mapping: &Mapping<'_>| {
            if needs_fill {
                // SAFETY: these places belong to this chunk alone.
                unsafe { mapping.fill_out(chain.fill(), &out) };
            }
        };
        let mapping = |chunk: &[u64]| Mapping::new(self.selected, &extent, &self.declared(chunk));
        if self.is_plain() {
            return self.run(self.selected.chunks(self.stored.chunks()), |chunk, worker| {
                // SAFETY: these places belong to this chunk alone.
                if !unsafe { self.read_plain(&chunk, &extent, &out, &mut worker.input.bytes) }? {
                    absent(&mapping(&chunk));
                }
                self.advance(self.stored.chunks(), &chunk)
            });
        }
        let reader = self.reader();
        self.run(self.all_batches(), |chunks, worker| {
            self.visit_batch(&reader, &chunks, worker, |chunk, encoded, workspace| {
                let mapping = mapping(chunk);
                match (encoded, mapping.contiguous(chain.item_size())) {
                    (None, _) => absent(&mapping),
                    (Some(encoded), Some(bytes)) => {
                        // SAFETY: these places belong to this chunk alone.
                        let out = unsafe { out.slice_mut(bytes) };
                        let Workspace { context, heap, .. } = workspace;
                        self.stored.decode((chunk, &mapping.shape), encoded, out, heap, context)?;
                    }
                    (Some(encoded), None) => {
                        let (elements, _) = self.decoded((chunk, &mapping.shape), encoded, workspace)?;
                        // SAFETY: these places belong to this chunk alone.
                        unsafe { mapping.copy_out(elements, &out, chain.item_size()) };
                    }
                }
                Ok(())
            })
        })
    }

    /// Returns the content of elements of any length, and sets `spans` to where each starts and ends in it.
    /// Content of over `most` bytes is [`Error::OutOfMemory`].
    pub(crate) fn read_variable(&self, spans: &mut [[usize; 2]], most: usize) -> Result<Vec<u8>> {
        let (chain, extent, reader) = (self.stored.chain(), self.selected.extent(), self.reader());
        let mut content = chain.value(chain.fill(), &[]).to_vec();
        spans.fill([0, content.len()]);
        let result = Mutex::new((&mut content, spans));
        self.run(self.all_batches(), |chunks, worker| {
            self.visit_batch(&reader, &chunks, worker, |chunk, encoded, workspace| {
                let Some(encoded) = encoded else { return Ok(()) };
                let mapping = Mapping::new(self.selected, &extent, &self.declared(chunk));
                let (handles, heap) = self.decoded((chunk, &mapping.shape), encoded, workspace)?;
                let (content, spans) = &mut *lock(&result);
                let mut lacking = None;
                mapping.for_each_run(|element, place, count| {
                    let handles = handles[element * chain.item_size()..].chunks_exact(chain.item_size());
                    for (span, handle) in spans[place..place + count].iter_mut().zip(handles) {
                        let (start, value) = (content.len(), chain.value(handle, heap));
                        // Only the chunks tell how long the result is.
                        if lacking.is_some()
                            || start + value.len() > most
                            || content.try_reserve(value.len()).is_err()
                        {
                            lacking.get_or_insert(start as u128 + value.len() as u128);
                            return;
                        }
                        content.extend_from_slice(value);
                        *span = [start, content.len()];
                    }
                });
                lacking.map_or(Ok(()), |bytes| {
                    Err(Error::OutOfMemory { place: self.stored.describe(chunk), bytes })
                })
            })
        })?;
        Ok(content)
    }
}
