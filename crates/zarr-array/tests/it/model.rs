//! Random operations, on an array and on a plain map from coordinates to values.

use std::collections::HashMap;
use std::fmt::Debug;

use fastrand::Rng;
use zarr_array::meta::ChunkCoord;
use zarr_array::store::Profile;
use zarr_array::verify::Verifier;
use zarr_array::{Array, CodecSpec, DataType, Element, Index, IndexLocation, Node, Order, ZarrFormat};
use zgrid_testkit::FaultyStore;

use crate::support::{chunk_keys, reopened};

#[derive(Debug, Clone, Copy)]
struct Configuration {
    rectilinear: bool,
    sharded: bool,
}

struct Model<T> {
    shape: Vec<u64>,
    written: HashMap<Vec<u64>, T>,
    fill: T,
}

/// Every combination of one element from each list, in C order.
fn points(lists: &[Vec<u64>]) -> Vec<Vec<u64>> {
    lists.iter().fold(vec![vec![]], |points, list| {
        points.iter().flat_map(|point| list.iter().map(|&at| [&point[..], &[at]].concat())).collect()
    })
}

impl<T: Clone> Model<T> {
    fn whole(&self) -> Vec<Vec<u64>> {
        self.shape.iter().map(|&len| (0..len).collect()).collect()
    }

    fn read(&self, lists: &[Vec<u64>]) -> Vec<T> {
        points(lists).iter().map(|point| self.written.get(point).unwrap_or(&self.fill).clone()).collect()
    }

    fn write(&mut self, lists: &[Vec<u64>], values: &[T]) {
        self.written.extend(points(lists).into_iter().zip(values.iter().cloned()));
    }

    fn resize(&mut self, shape: Vec<u64>) {
        self.written.retain(|point, _| point.iter().zip(&shape).all(|(at, len)| at < len));
        self.shape = shape;
    }
}

/// An index of any kind, and the elements that it should pick.
fn random_index(rng: &mut Rng, len: u64) -> (Index, Vec<u64>) {
    let (a, b) = (rng.u64(..=len), rng.u64(..=len));
    let (low, high, step) = (a.min(b), a.max(b), rng.usize(1..5));
    let either_end = |rng: &mut Rng, at: u64| at as i64 - if rng.bool() { len as i64 } else { 0 };
    match rng.u8(..if len == 0 { 6 } else { 8 }) {
        0 | 1 => ((..).into(), (0..len).collect()),
        2 => ((low..high).into(), (low..high).collect()),
        3 => (Index::stepped(low..high, step as i64), (low..high).step_by(step).collect()),
        4 => (Index::stepped(low.., -(step as i64)), (low..len).rev().step_by(step).collect()),
        5 => {
            let mask: Vec<bool> = (0..len).map(|_| rng.u8(..4) > 0).collect();
            (mask.clone().into(), (0..len).filter(|&at| mask[at as usize]).collect())
        }
        6 => {
            let at = rng.u64(..len);
            (either_end(rng, at).into(), vec![at])
        }
        _ => {
            let list: Vec<u64> = (0..rng.u8(..7)).map(|_| rng.u64(..len)).collect();
            (list.iter().map(|&at| either_end(rng, at)).collect::<Vec<_>>().into(), list)
        }
    }
}

fn random_array<T: Element>(rng: &mut Rng, how: Configuration, data_type: DataType, fill: T) -> Array {
    let shape: Vec<u64> = (0..rng.usize(1..4)).map(|_| rng.u64(..11)).collect();
    let chunks: Vec<u64> = shape.iter().map(|_| rng.u64(1..5)).collect();
    let mut edges = |length: u64, unit: u64| {
        let mut edges = vec![unit * rng.u64(1..4)];
        while edges.iter().sum::<u64>() < length || rng.u8(..5) == 0 {
            edges.push(unit * rng.u64(1..4));
        }
        edges
    };
    let unit = |axis: usize| if how.sharded { chunks[axis] } else { 1 };
    let edges: Vec<_> = (0..shape.len()).map(|axis| edges(shape[axis], unit(axis))).collect();
    let builder = Array::builder(shape, data_type).fill_value(fill).chunks(chunks);
    let builder = match (how.rectilinear, how.sharded) {
        (false, false) => builder.format(if rng.bool() { ZarrFormat::V2 } else { ZarrFormat::V3 }),
        (false, true) => builder.shards(edges.iter().map(|edges| edges[0]).collect::<Vec<_>>()),
        (true, false) => builder.chunk_edges(edges),
        (true, true) => builder.shard_edges(edges),
    };
    let store = FaultyStore::in_memory();
    let mut profile = Profile::default();
    (profile.requests, profile.merge_gap) = (rng.usize(..2) * 3, rng.u64(..64));
    store.set_profile(profile);
    (builder.codecs([CodecSpec::zstd(1), CodecSpec::crc32c()].into_iter().skip(rng.usize(..4))))
        .order(if rng.u8(..4) == 0 { Order::F } else { Order::C })
        .index_location(if rng.bool() { IndexLocation::Start } else { IndexLocation::End })
        .create(store.shared(), "a")
        .unwrap()
}

fn run<T: Element + Clone + PartialEq + Debug>(
    seed: u64,
    how: Configuration,
    data_type: DataType,
    value: fn(u8) -> T,
) {
    let rng = &mut Rng::with_seed(seed);
    let fill = value(rng.u8(..2));
    let array = random_array(rng, how, data_type, fill.clone());
    let mut model = Model { shape: array.shape(), written: HashMap::new(), fill };
    let values = |rng: &mut Rng, lists: &[Vec<u64>]| -> Vec<T> {
        // Now and then from so few values that whole chunks are fill.
        let kinds = if rng.bool() { 2 } else { 200 };
        (0..lists.iter().map(Vec::len).product()).map(|_| value(rng.u8(..kinds))).collect()
    };
    for step in 0..24 {
        let (indices, lists): (Vec<_>, Vec<_>) =
            model.shape.iter().map(|&len| random_index(rng, len)).unzip();
        let context = format!("seed {seed}, step {step}, {how:?}, {indices:?}");
        match rng.u8(..9) {
            0..3 => {
                let values = values(rng, &lists);
                array.write(indices, &values).expect(&context);
                model.write(&lists, &values);
            }
            3 => {
                let one = value(rng.u8(..3));
                array.fill(indices, one.clone()).expect(&context);
                model.write(&lists, &vec![one; points(&lists).len()]);
            }
            4 => {
                model.resize(
                    model.shape.iter().map(|&len| if rng.bool() { len } else { rng.u64(..12) }).collect(),
                );
                array.resize(&model.shape).expect(&context);
            }
            5 if !model.shape.contains(&0) => {
                let (axis, mut lists) = (rng.usize(..model.shape.len()), model.whole());
                let added = model.shape[axis]..model.shape[axis] + rng.u64(..4);
                (lists[axis], model.shape[axis]) = (added.clone().collect(), added.end);
                let values = values(rng, &lists);
                assert_eq!(array.append(axis, &values).expect(&context), added);
                model.write(&lists, &values);
            }
            6 => {
                let mut out = vec![value(255); points(&lists).len()];
                array.read_into(indices, &mut out).expect(&context);
                assert_eq!(out, model.read(&lists), "{context}");
            }
            7 => {
                let blocks = array.read_raw_blocks(indices, rng.usize(..300)).expect(&context);
                let read: Vec<T> = blocks.flat_map(|block| block.unwrap().to_vec().unwrap()).collect();
                assert_eq!(read, model.read(&lists), "{context}");
            }
            _ => assert_eq!(array.read::<T>(indices).expect(&context), model.read(&lists), "{context}"),
        }
    }
    let array = reopened(&array);
    assert_eq!(array.shape(), model.shape);
    assert_eq!(array.read::<T>(..).unwrap(), model.read(&model.whole()), "seed {seed}, {how:?}");

    // With the overhangs blanked, exactly the objects that hold a value are stored.
    array.blank_overhang(0..model.shape.len()).unwrap();
    let metadata = array.metadata();
    let holders = model.written.iter().filter(|(_, value)| **value != model.fill).map(|(point, _)| {
        let object: ChunkCoord = metadata.layout().write_grid().chunk_of(&point[..].into()).unwrap();
        format!("a/{}", metadata.key_encoding().key(&object))
    });
    let holders = Vec::from_iter(holders.collect::<std::collections::BTreeSet<_>>());
    if !how.sharded {
        assert_eq!(chunk_keys(&array), holders, "seed {seed}, {how:?}");
    }
    assert!(holders.iter().all(|key| chunk_keys(&array).contains(key)));
    Verifier::new().check(&Node::Array(array), |finding| panic!("seed {seed}: {finding}")).unwrap();
}

fn agrees(how: Configuration) {
    for seed in zgrid_testkit::cases(60) {
        match seed % 5 {
            0 => run(seed, how, DataType::String, |n| "é".repeat(usize::from(n % 7))),
            1 => run(seed, how, DataType::NullTerminatedBytes(3), |n| vec![n; usize::from(n % 4)]),
            2 => run(seed, how, DataType::UInt8, |n| n),
            _ => run(seed, how, DataType::Int32, |n| i32::from(n) * -70_001),
        }
    }
}

#[test]
fn regular_chunks_agree_with_the_model() {
    agrees(Configuration { rectilinear: false, sharded: false });
}

#[test]
fn regular_shards_agree_with_the_model() {
    agrees(Configuration { rectilinear: false, sharded: true });
}

#[test]
fn rectilinear_chunks_agree_with_the_model() {
    agrees(Configuration { rectilinear: true, sharded: false });
}

#[test]
fn rectilinear_shards_agree_with_the_model() {
    agrees(Configuration { rectilinear: true, sharded: true });
}
