//! Times whole-array writes and reads, and random reads of single chunks, on a cube of `uint16`.
//!
//! ```text
//! cargo run --release -p zarr-array --example throughput -- FOLDER [EDGE] [plain|compressed|sharded]...
//! ```
//!
//! Each figure is the best of three. The floor is the time of the codec alone, from and to reused buffers, on
//! as many threads. `throughput.py` times other libraries on the arrays that this leaves in the folder.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use zarr_array::store::LocalStore;
use zarr_array::{Array, CodecSpec, DataType, Region};
use zarr_codecs::{Chain, Context};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

const RANDOM_READS: usize = 1000;

fn main() -> Outcome {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let folder = arguments.first().ok_or("name a folder to write in")?;
    let edge: u64 = arguments.get(1).map_or(Ok(1024), |edge| edge.parse())?;
    let (values, plain) = (specimen(edge), Array::builder([edge; 3], DataType::UInt16).chunks([256; 3]));
    let compressed = plain.clone().codecs([CodecSpec::zstd(1)]);
    let sharded = compressed.clone().shards([256; 3]).chunks([64; 3]);
    for (name, builder) in [("plain", plain), ("compressed", compressed), ("sharded", sharded)] {
        if arguments.len() > 2 && !arguments[2..].iter().any(|wanted| wanted == name) {
            continue;
        }
        let store = Arc::new(LocalStore::new(Path::new(folder).join(name)));
        let create = || Ok(builder.clone().overwrite(true).create(store.clone(), "")?);
        let write = best(create, |array| Ok(array.write(.., &values)?))?;
        let array = Array::open(store, "")?;
        let read = best(|| Ok(()), |()| Ok(array.read::<u16>(..)?))?;
        assert!(array.read::<u16>(..)? == values);
        println!("{name:10} write {write:.3} s  read {read:.3} s");
        if name == "plain" {
            continue;
        }
        let grid = array.layout().read_grid().clone();
        let chunks =
            grid.chunks_in(&Region::whole(grid.shape())).filter_map(|chunk| grid.chunk_region(&chunk));
        let chunks: Vec<Region> = chunks.collect();
        let [encode, decode] = floors(&array, &chunks, std::thread::available_parallelism()?.get())?;
        println!("{:10} write {encode:.3} s  read {decode:.3} s", "  floor");
        if name == "sharded" {
            let mut rng = fastrand::Rng::with_seed(1);
            let picked: Vec<_> =
                (0..RANDOM_READS).map(|_| chunks[rng.usize(..chunks.len())].clone()).collect();
            let each = |()| picked.iter().try_for_each(|chunk| Ok(array.read::<u16>(chunk).map(drop)?));
            let (random, [_, floor]) = (best(|| Ok(()), each)?, floors(&array, &picked, 1)?);
            println!("{RANDOM_READS} random chunks, one at a time: {random:.3} s, floor {floor:.3} s");
        }
    }
    Ok(())
}

/// A smooth field with a few bits of noise, as a microscope gives.
fn specimen(edge: u64) -> Vec<u16> {
    let mut rng = fastrand::Rng::with_seed(0);
    let wave: Vec<u16> = (0..edge).map(|i| (300.0 * (1.0 + (i as f64 / 90.0).sin())) as u16).collect();
    let mut values = Vec::with_capacity(edge.pow(3) as usize);
    for row in wave.iter().flat_map(|z| wave.iter().map(move |y| z + y)) {
        values.extend(wave.iter().map(|x| row + x + (rng.u16(..) & 15)));
    }
    values
}

/// The shortest time of `work`. Preparing its input and freeing its result are not counted.
fn best<T, R>(prepare: impl Fn() -> Outcome<T>, work: impl Fn(T) -> Outcome<R>) -> Outcome<f64> {
    (0..3).try_fold(f64::INFINITY, |shortest, _| {
        let (input, start) = (prepare()?, Instant::now());
        let _result = work(input)?;
        Ok(shortest.min(start.elapsed().as_secs_f64()))
    })
}

/// Seconds to encode these chunks, and to decode them.
fn floors(array: &Array, chunks: &[Region], threads: usize) -> Outcome<[f64; 2]> {
    let metadata = array.metadata();
    let chain = Chain::new(&metadata.chunk_codecs(), metadata.data_type(), metadata.fill_value(), 3)?;
    let shape = chunks[0].shape();
    let both_forms = |chunk: &Region| {
        let (decoded, mut encoded) = (array.read_raw(chunk)?.into_packed().unwrap_or_default(), Vec::new());
        chain.encode(&decoded, &[], &shape, &mut encoded, &mut Context::default())?;
        Ok((decoded, encoded))
    };
    let pairs = chunks.iter().map(both_forms).collect::<Outcome<Vec<_>>>()?;
    let lane = |pairs: &[(Vec<u8>, Vec<u8>)], encodes: bool| {
        let (mut context, mut buffer) = (Context::default(), pairs[0].0.clone());
        pairs.iter().try_for_each(|(decoded, encoded)| match encodes {
            true => {
                buffer.clear();
                chain.encode(decoded, &[], &shape, &mut buffer, &mut context)
            }
            false => chain.decode(encoded, &shape, &mut buffer, &mut Vec::new(), &mut context),
        })
    };
    let all = |encodes: bool| {
        std::thread::scope(|scope| {
            let shares = pairs.chunks(pairs.len().div_ceil(threads));
            let lanes: Vec<_> = shares.map(|share| scope.spawn(move || lane(share, encodes))).collect();
            lanes.into_iter().try_for_each(|lane| Ok(lane.join().map_err(|_| "a thread panicked")??))
        })
    };
    Ok([best(|| Ok(true), all)?, best(|| Ok(false), all)?])
}
