//! Writing a band to scratch: from the source, or in a merge pass from the scratch of the pass before.

use std::ops::Range;

use zarr_array::driver::Worker;
use zarr_array::store::Advice;
use zarr_codecs::strided::{SharedSlice, fill_box};

use super::layout::{ScratchLayout, offset_in};
use crate::Result;
use crate::meter::{SPILL_EIGHTHS, Tally};
use crate::plan::{AxisPartition, Boxes, overlap, staging, unravel, volume};
use crate::source::{DecodedBox, Extent, Fetched, Splitter, Visit, as_laid, sized};

/// How far the disk may read the source ahead of each worker, in decoded bytes.
const AHEAD_BYTES: u128 = 128 << 20;

/// One pass that writes scratch.
pub(crate) struct Spiller<'a> {
    pub(crate) layout: &'a ScratchLayout<'a>,
    /// In a merge pass, what is read instead of the source.
    pub(crate) earlier: Option<&'a ScratchLayout<'a>>,
    /// The source's chunks on each axis.
    pub(crate) chunks: &'a [AxisPartition],
    pub(crate) compresses: bool,
    pub(crate) tally: &'a Tally<'a>,
}

impl Spiller<'_> {
    /// Writes an object, unless `keeps_sound` and it is already there and whole.
    pub(crate) fn write(
        &self,
        groups: Range<u128>,
        keeps_sound: bool,
        worker: &mut Worker<'_>,
    ) -> Result<()> {
        let (layout, tally, passes) = (self.layout, self.tally, self.layout.schedule.spills.len() as u128);
        if keeps_sound && layout.holds(&groups, worker, tally.meter)? {
            tally.skip_share(layout.bytes_of(&groups) / passes, SPILL_EIGHTHS);
            return Ok(());
        }
        let regions = || groups.clone().map(|group| layout.region_of(&unravel(&layout.groups, group)));
        let is_ahead = layout.cache.reads_ahead && self.earlier.is_none();
        let mut ahead = regions().filter(|_| is_ahead).flat_map(|region| self.fetches(region));
        let mut asked = 0_u128;
        let mut before_fetch = |fetch: &[Range<u64>]| {
            while asked < AHEAD_BYTES
                && let Some(later) = ahead.next()
            {
                layout.source.advise(&later, Advice::Soon);
                asked += layout.bytes_in(&later);
            }
            asked = asked.saturating_sub(layout.bytes_in(fetch));
        };

        let object = layout.object(&groups);
        let mut writer = object.writer(&layout.codec)?;
        for region in regions() {
            let cuts: Vec<_> =
                region.iter().enumerate().map(|(axis, side)| layout.cuts_in(axis, side)).collect();
            let stored = self.gather(&region, &cuts, worker, &mut before_fetch)?;
            let (len, Worker { input, output, permit }) = (layout.bytes_in(&region), &mut *worker);
            writer.add_group(
                (&output.bytes[..len as usize], self.pieces(&cuts)),
                Some(stored).filter(|&stored| self.compresses && stored > 0),
                (&mut input.bytes, staging(len as u64)),
                permit,
            )?;
            tally.advance(len / passes, SPILL_EIGHTHS);
        }
        writer.finish()
    }

    /// The bytes that each piece of a group takes in its buffer, and those of its rows.
    fn pieces(&self, cuts: &[Vec<u64>]) -> impl Iterator<Item = (Range<usize>, usize)> {
        let (layout, mut end) = (self.layout, 0);
        let all = cuts.iter().map(|cuts| 0..cuts.len() as u64 - 1).collect();
        Boxes::new(all, (0..cuts.len()).collect(), |_| true).map(move |at| {
            let edges = cuts.iter().zip(at).map(|(cuts, at)| cuts[at.end as usize] - cuts[at.start as usize]);
            let (shape, start) = (as_laid(layout.order, edges.collect()), end);
            end += shape.iter().product::<u64>() as usize * layout.fill.len();
            (start..end, layout.codec.row_bytes(&shape))
        })
    }

    /// The boxes in which a group is fetched from the source.
    fn fetches(&self, region: Vec<Range<u64>>) -> impl Iterator<Item = Vec<Range<u64>>> {
        let (chunks, per_fetch) = (self.chunks, &self.layout.schedule.fetch);
        let touched: Vec<_> =
            chunks.iter().zip(&region).map(|(chunks, side)| chunks.covering(side)).collect();
        let counts = touched.iter().zip(per_fetch).map(|(all, &n)| 0..(all.end - all.start).div_ceil(n));
        Boxes::new(counts.collect(), (0..region.len()).collect(), |_| true).map(move |at| {
            let side = |axis: usize| {
                let first = touched[axis].start + at[axis].start * per_fetch[axis];
                overlap(&chunks[axis].span(&(first..first + per_fetch[axis])), &region[axis])
            };
            (0..at.len()).map(side).collect()
        })
    }

    /// Lays out one group in the worker's output, piece after piece. Gives the stored bytes that it came from.
    fn gather(
        &self,
        region: &[Range<u64>],
        cuts: &[Vec<u64>],
        Worker { input, output, permit }: &mut Worker<'_>,
        before_fetch: &mut dyn FnMut(&[Range<u64>]),
    ) -> Result<u64> {
        let (layout, meter) = (self.layout, self.tally.meter);
        let buffer = sized(&mut output.bytes, layout.bytes_in(region) as usize)?;
        meter.check()?;
        if let Some(earlier) = self.earlier {
            if layout.to_read.is_some() {
                let shape = [volume(region) as u64];
                fill_box(buffer, &shape, &[0], &shape, layout.fill);
            }
            return self.placing(region, cuts, buffer, |place| {
                earlier.read((region, region), (&mut input.bytes, permit), meter, place)
            });
        }

        let mut stored = 0;
        let mut after_fetch = |fetch: &[Range<u64>], fetched: Fetched| {
            stored += fetched.bytes;
            meter.count_read(fetched);
            if layout.cache.lets_go {
                layout.source.advise(fetch, Advice::Done);
            }
        };
        // Pieces that are cut only along the slowest axis lie as the group itself does.
        let laid = as_laid(layout.order, Vec::from_iter(0..region.len()));
        let slowest = laid.into_iter().find(|&axis| region[axis].end - region[axis].start > 1);
        if cuts.iter().enumerate().all(|(axis, cuts)| cuts.len() == 2 || Some(axis) == slowest)
            && let Some(fetched) = layout.source.read_into(region, input, permit, buffer)?
        {
            before_fetch(region);
            after_fetch(region, fetched);
            return Ok(stored);
        }
        self.placing(region, cuts, buffer, |place| {
            self.fetches(region.to_vec()).try_for_each(|fetch| {
                meter.check()?;
                before_fetch(&fetch);
                after_fetch(&fetch, layout.source.read(&fetch, input, permit, place)?);
                Ok::<_, crate::Error>(())
            })
        })?;
        Ok(stored)
    }

    /// Calls `read` with a visitor that copies each box to its pieces in the group's buffer.
    fn placing<R>(
        &self,
        region: &[Range<u64>],
        cuts: &[Vec<u64>],
        buffer: &mut [u8],
        read: impl FnOnce(&mut Visit<'_>) -> R,
    ) -> R {
        let list_pieces = |axis: usize, elements: &Range<u64>, extents: &mut Vec<Extent>| {
            let later = &cuts[axis][cuts[axis].partition_point(|&cut| cut <= elements.start) - 1..];
            let pieces = later.windows(2).take_while(|piece| piece[0] < elements.end);
            extents.extend(pieces.map(|piece| Extent {
                id: piece[0],
                start: piece[0],
                edge: piece[1] - piece[0],
            }));
        };
        let (fill, mut splitter) = (self.layout.fill, Splitter::new(self.layout.order));
        read(&mut |decoded: &DecodedBox<'_>| {
            splitter.split(decoded, list_pieces, |piece| {
                let elements_before = offset_in(region, |axis| piece.ids[axis], |axis| piece.edges[axis]);
                let destination = SharedSlice::new(&mut buffer[elements_before as usize * fill.len()..]);
                // SAFETY: the buffer is borrowed whole, so nothing else uses it.
                unsafe { piece.copy(decoded.values, fill, destination) };
                Ok(())
            })
        })
    }
}
