//! Random jobs, and what a naive copy makes of them.

use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use rechunk::{AxisChunks, ChunkSpec, Error, Job, Options};
use zarr_array::store::{MemoryStore, Store};
use zarr_array::{Array, Node};
use zarr_meta::{ChunkCoord, ChunkGrid, ChunkLayout, CodecSpec, DataType, GridAxis, Region, Run};

pub(crate) const FILL: u16 = 7;

pub(crate) struct Case {
    pub(crate) source: Array,
    pub(crate) options: Options,
    /// The selected values, in C order.
    pub(crate) expected: Vec<u16>,
    pub(crate) is_dense: bool,
}

fn edges(rng: &mut Rng, length: u64, multiple: u64, most: u64) -> Vec<Run> {
    let (mut runs, mut sum) = (Vec::new(), 0);
    while sum < length {
        let run = Run::new(rng.u64(1..=most) * multiple, rng.u64(1..4));
        sum += run.edge * run.count;
        runs.push(run);
    }
    runs
}

/// Chunk edges that are often 1 or the whole axis, as those are what call for two passes.
fn edge(rng: &mut Rng, length: u64) -> u64 {
    match rng.u8(..6) {
        0 | 1 => 1,
        2 | 3 => length + rng.u64(..2),
        _ => rng.u64(2..9),
    }
}

pub(crate) fn random_layout(rng: &mut Rng, shape: &[u64], chunks: &[u64]) -> ChunkLayout {
    let (is_sharded, is_listed) = (rng.u8(..3) == 0 && !shape.is_empty(), rng.u8(..4) == 0);
    let axis = |(&length, &chunk): (&u64, &u64)| match (is_sharded, is_listed && rng.bool()) {
        (true, true) => GridAxis::listed(length, edges(rng, length, chunk, 4)),
        (true, false) => GridAxis::uniform(length, chunk * rng.u64(1..7)),
        (false, true) => GridAxis::listed(length, edges(rng, length, 1, 7)),
        (false, false) => GridAxis::uniform(length, chunk),
    };
    let grid = ChunkGrid::from_axes(shape.iter().zip(chunks).map(axis).map(Result::unwrap)).unwrap();
    if is_sharded { ChunkLayout::sharded(grid, chunks).unwrap() } else { grid.into() }
}

fn spec(grid: &ChunkGrid) -> ChunkSpec {
    let axis = |axis: &GridAxis| {
        axis.uniform_edge().map_or_else(|| AxisChunks::Edges(axis.declared_sizes()), AxisChunks::Edge)
    };
    ChunkSpec::positional(grid.axes().iter().map(axis))
}

impl Case {
    pub(crate) fn random(rng: &mut Rng) -> Self {
        let rank = [0, 1, 2, 2, 2, 3, 3, 3, 4][rng.usize(..9)];
        let shape: Vec<u64> = (0..rank).map(|_| rng.u64(1..[0, 120, 36, 13, 7][rank])).collect();
        let mut chunks: Vec<_> = shape.iter().map(|&length| edge(rng, length)).collect();
        let turns = rank > 1 && rng.u8(..3) == 0;
        if turns {
            chunks = shape.clone();
            chunks[rng.usize(..rank)] = rng.u64(1..3);
        }
        let codecs = [vec![], vec![], vec![CodecSpec::crc32c()], vec![CodecSpec::transpose((0..rank).rev())]];
        let builder =
            Array::builder(shape.clone(), DataType::UInt16).layout(random_layout(rng, &shape, &chunks));
        let builder = builder.codecs(rng.choice(codecs).unwrap()).fill_value(FILL);
        let source = builder.create(Arc::new(MemoryStore::new()), "").unwrap();

        let part = |rng: &mut Rng, length: u64| {
            let start = rng.u64(..length);
            start..rng.u64(start + 1..=length)
        };
        let is_dense = rng.u8(..4) > 0;
        let boxes: Vec<Region> = match is_dense {
            true => vec![Region::whole(&shape)],
            false => {
                (0..rng.u8(..3)).map(|_| shape.iter().map(|&length| part(rng, length)).collect()).collect()
            }
        };
        let value = |at: &[u64]| 8 + (at.iter().fold(0, |sum, index| sum * 211 + index) % 65_000) as u16;
        for region in &boxes {
            let values: Vec<_> = ChunkCoord::walk(region.to_vec()).map(|at| value(&at)).collect();
            source.write(region, &values).unwrap();
        }

        let keeps_chunks = !turns && rng.u8(..5) == 0;
        let side = |(&length, &chunk): (&u64, &u64)| match rng.u8(..4) {
            0 if keeps_chunks => {
                part(rng, length.div_ceil(chunk)).start * chunk
                    ..length - rng.u64(..2).min((length - 1) % chunk)
            }
            0 => part(rng, length),
            _ => 0..length,
        };
        let selection: Region = shape.iter().zip(&chunks).map(side).collect();
        let holds = |region: &Region, at: &[u64]| {
            region.iter().zip(at).all(|(side, index): (&Range<u64>, _)| side.contains(index))
        };
        let stored =
            |at: ChunkCoord| if boxes.iter().any(|region| holds(region, &at)) { value(&at) } else { FILL };
        let expected = ChunkCoord::walk(selection.to_vec()).map(stored).collect();

        let shape = selection.shape();
        let new_edge = |(&length, &old): (&u64, &u64)| match old {
            _ if keeps_chunks => old,
            // Maps become series.
            1 | 2 if turns => length,
            _ if turns => rng.u64(1..3),
            _ => edge(rng, length),
        };
        let chunks: Vec<_> = shape.iter().zip(&chunks).map(new_edge).collect();
        let target = random_layout(rng, &shape, &chunks);
        let mut options =
            Options::default().select(selection).chunks(spec(target.read_grid())).threads(rng.usize(1..5));
        if target.is_sharded() {
            options = options.shards(spec(target.write_grid()));
        }
        if rng.u8(..3) == 0 {
            options = options.max_scratch(shape.iter().product::<u64>() * rng.u64(0..8) / 4);
        }
        Self { source, options, expected, is_dense }
    }

    pub(crate) fn job(&self, target: Arc<dyn Store>, options: Options) -> rechunk::Result<Job> {
        Job::new(&Node::Array(self.source.clone()), target, "", options)
    }

    /// Sets a limit from the least that works, which the refusal of a smaller one must name, to ample.
    pub(crate) fn limit_memory(&mut self, target: &Arc<dyn Store>, rng: &mut Rng) -> u64 {
        let refusal = self.job(target.clone(), self.options.clone().max_mem(0)).unwrap_err();
        let Error::TooLittleMemory { needed, .. } = refusal else { panic!("{refusal}") };
        assert!(self.job(target.clone(), self.options.clone().max_mem(needed - 1)).is_err());
        let limit = (needed as f64 * [1.0, 1.2, 1.5, 2.0, 5.0, 1000.0][rng.usize(..6)]) as u64;
        self.options = self.options.clone().max_mem(limit);
        limit
    }

    #[track_caller]
    pub(crate) fn check(&self, target: &Arc<dyn Store>, seed: u64) {
        let copy = Array::open(target.clone(), "").unwrap();
        assert!(copy.read::<u16>(..).unwrap() == self.expected, "seed {seed}: wrong values");
        let keys = zarr_array::store::StoreExt::keys(&**target, "").unwrap();
        assert!(keys.iter().all(|key| key == "zarr.json" || key.starts_with('c')), "seed {seed}: {keys:?}");
    }
}
