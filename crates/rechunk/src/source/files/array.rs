//! A variable of one file, or of many, as an array.

use std::ops::Range;
use std::sync::Arc;

use zarr_array::driver::{ComputePermit, EncodedChunks, Workspace, for_each_index};
use zarr_array::store::StoreErrorKind;
use zarr_codecs::strided::fill_box;
use zarr_meta::{ArrayMetadata, ChunkCoord, Region};
use zarr_refs::{Block, Buffers};

use super::grid::Reading;
use super::piece::Piece;
use crate::plan::ChunkSet;
use crate::source::array::{
    ArraySource, DecodedBox, Fetched, Opening, ReadCosts, SourceGrid, SourceReader, Values, Visit, sized,
};
use crate::{Error, Result};

#[derive(Debug)]
pub(super) struct FileArray {
    place: String,
    metadata: ArrayMetadata,
    pieces: Arc<Pieces>,
}

#[derive(Debug)]
struct Pieces {
    /// The axis along which they follow each other; `None` for a variable that is not joined.
    axis: Option<usize>,
    pieces: Vec<Piece>,
    reading: Reading,
}

impl FileArray {
    pub(super) fn new(
        place: String,
        metadata: ArrayMetadata,
        axis: Option<usize>,
        pieces: Vec<Piece>,
    ) -> Result<Self> {
        let reading = Reading::new(&metadata, axis, &pieces)?;
        Ok(Self { place, metadata, pieces: Arc::new(Pieces { axis, pieces, reading }) })
    }

    /// The stored chunks within `region`, if they are few. A join would have to read every file's index to tell.
    fn present(&self, region: &Region) -> Result<Option<ChunkSet>> {
        let (grid, contents) = (&self.pieces.reading.grid.chunks, &self.pieces.pieces[0].contents);
        let mut count = 0;
        if self.pieces.axis.is_some()
            || !contents.list_chunks(&mut |_| count += 2)?
            || count > grid.chunk_count()
        {
            return Ok(None);
        }
        let mut boxes = Vec::new();
        contents.list_chunks(&mut |chunk| {
            let part = grid.chunk_region(&ChunkCoord::from(chunk)).and_then(|chunk| chunk.intersect(region));
            let from_corner =
                |(side, all): (&Range<u64>, &Range<u64>)| side.start - all.start..side.end - all.start;
            boxes
                .extend(part.map(|part| part.iter().zip(region.iter()).map(from_corner).collect::<Region>()));
        })?;
        let opened = SourceGrid { window: region.clone(), ..self.grid() }.clipped()?;
        Ok(Some(ChunkSet::touched(&opened, boxes)))
    }
}

impl ArraySource for FileArray {
    fn metadata(&self) -> &ArrayMetadata {
        &self.metadata
    }

    fn describe(&self) -> String {
        self.place.clone()
    }

    fn grid(&self) -> SourceGrid {
        self.pieces.reading.grid.clone()
    }

    fn costs(&self) -> ReadCosts {
        self.pieces.reading.costs.clone()
    }

    fn open(&self, opening: &Opening) -> Result<Box<dyn SourceReader>> {
        let present = self.present(&opening.region)?.map(Arc::new);
        Ok(Box::new(Reader { pieces: Arc::clone(&self.pieces), present, opening: opening.clone() }))
    }
}

struct Reader {
    pieces: Arc<Pieces>,
    present: Option<Arc<ChunkSet>>,
    opening: Opening,
}

impl SourceReader for Reader {
    fn read(
        &self,
        region: &[Range<u64>],
        input: &mut EncodedChunks,
        permit: &mut ComputePermit<'_>,
        visit: &mut Visit<'_>,
    ) -> Result<Fetched> {
        let Pieces { axis, pieces, reading } = &*self.pieces;
        let Some(axis) = *axis else { return self.read_piece(&pieces[0], region, input, permit, visit) };
        let (mut fetched, mut in_file) = (Fetched::default(), region.to_vec());
        let first = pieces.partition_point(|piece| piece.end() <= region[axis].start);
        for piece in pieces[first..].iter().take_while(|piece| piece.start < region[axis].end) {
            let step =
                |position: u64| position.clamp(piece.start, piece.end()) - piece.start + piece.steps.start;
            in_file[axis] = step(region[axis].start)..step(region[axis].end);
            // A file's strings may be narrower than the array's, whose fill value pads them.
            let last = region.len() - 1;
            if last != axis {
                let width = piece.contents.shape()[last].clamp(region[last].start, region[last].end);
                in_file[last].end = width;
                if width < region[last].end {
                    let mut padding = region.to_vec();
                    padding[axis] = region[axis].start.max(piece.start)..region[axis].end.min(piece.end());
                    padding[last].start = width;
                    permit.compute(|_| visit(&DecodedBox { region: &padding, values: None }))?;
                }
                if in_file[last].is_empty() {
                    continue;
                }
            }
            let Some(chunk_shape) = piece.contents.chunk_shape().filter(|_| reading.has_mixed_chunks) else {
                fetched += self.read_piece(piece, &in_file, input, permit, visit)?;
                continue;
            };
            // The region may touch more of this file's chunks than the plan has room for.
            let sides = || in_file.iter().zip(chunk_shape);
            let chunks: Vec<_> =
                sides().map(|(side, &edge)| side.start / edge..side.end.div_ceil(edge)).collect();
            for_each_index(&chunks, |chunk| {
                let part = |((side, edge), index): ((&Range<u64>, &u64), &u64)| {
                    side.start.max(index * edge)..side.end.min((index + 1).saturating_mul(*edge))
                };
                let part: Vec<_> = sides().zip(chunk).map(part).collect();
                fetched += self.read_piece(piece, &part, input, permit, visit)?;
                Ok::<_, Error>(())
            })?;
        }
        Ok(fetched)
    }

    fn present(&self) -> Option<Arc<ChunkSet>> {
        self.present.clone()
    }

    /// A file has one version for all its variables, which is part of the source's identity.
    fn version(&self, _: &[Range<u64>]) -> u64 {
        0
    }
}

impl Reader {
    /// Reads a region of a piece's file.
    fn read_piece(
        &self,
        piece: &Piece,
        region: &[Range<u64>],
        input: &mut EncodedChunks,
        permit: &mut ComputePermit<'_>,
        visit: &mut Visit<'_>,
    ) -> Result<Fetched> {
        self.opening.check_stop()?;
        let (contents, limit) = (&piece.contents, self.opening.chunk_limit);
        let found = contents.fetch(region, &mut input.bytes, limit.unwrap_or(u64::MAX)).map_err(|error| {
            let is_too_long = limit.is_some() && error.kind() == StoreErrorKind::TooLarge;
            if is_too_long { self.opening.too_long(error.place()) } else { error.into() }
        })?;
        let fetched = Fetched { chunks: found.chunks(), bytes: input.bytes.len() as u64 };

        let mut placed = region.to_vec();
        let mut give = |block: &Block<'_>, values: Option<Values<'_>>| {
            placed.clone_from_slice(block.region);
            if let Some(axis) = self.pieces.axis {
                let position = |step: u64| step - piece.steps.start + piece.start;
                placed[axis] = position(block.region[axis].start)..position(block.region[axis].end);
            }
            visit(&DecodedBox { region: &placed, values })
        };
        permit.compute(|Workspace { context, elements, heap }| {
            limit.inspect(|&limit| context.set_limit(limit));
            // Only elements of a fixed size are converted, and they leave the heap free for that.
            let (mut unused, mut filled) = (Vec::new(), Vec::new());
            let (heap, converted) =
                if piece.conversion.is_some() { (&mut unused, heap) } else { (heap, &mut unused) };
            contents.decode(
                region,
                (&found, &mut input.bytes),
                Buffers { context, elements, heap },
                |block| {
                    let (extent, corner);
                    let values = match (block.values, &piece.own_fill) {
                        (Some(zarr_refs::Values { elements, heap, shape, start }), _) => {
                            Values { elements, heap, shape, start }
                        }
                        (None, None) => return give(&block, None),
                        (None, Some(fill)) => {
                            (extent, corner) = (lengths(block.region), vec![0; region.len()]);
                            let elements =
                                sized(&mut filled, extent.iter().product::<u64>() as usize * fill.len())?;
                            fill_box(elements, &extent, &corner, &extent, fill);
                            Values { elements, heap: &[], shape: &extent, start: &corner }
                        }
                    };
                    let Some(conversion) = &piece.conversion else { return give(&block, Some(values)) };
                    let (extent, corner) = (lengths(block.region), vec![0; region.len()]);
                    let elements = conversion.apply(values, &extent, converted)?;
                    give(&block, Some(Values { elements, heap: &[], shape: &extent, start: &corner }))
                },
            )
        })?;
        Ok(fetched)
    }
}

fn lengths(region: &[Range<u64>]) -> Vec<u64> {
    region.iter().map(|side| side.end - side.start).collect()
}
