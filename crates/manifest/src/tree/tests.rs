//! Tall trees against a plain map.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use zarr_array::store::MemoryStore;

use super::*;
use crate::boxes::BoxSet;
use crate::objects::{Objects, Value};

type Model = BTreeMap<Point, Value>;

fn random_box(random: &mut fastrand::Rng, rank: usize, reach: i64) -> Bounds {
    let low: Point = (0..rank).map(|_| random.i64(-reach..reach)).collect();
    Bounds { high: low.iter().map(|low| low + random.i64(0..reach)).collect(), low }
}

fn points(bounds: &Bounds) -> impl Iterator<Item = Point> {
    let sides = bounds.low.iter().zip(bounds.high.iter()).map(|(low, &high)| 0..low.abs_diff(high) + 1);
    zarr_meta::ChunkCoord::walk(sides.collect())
        .map(|at| at.iter().zip(bounds.low.iter()).map(|(&step, low)| low + step as i64).collect())
}

fn apply(objects: &Objects, root: Option<&Edge>, edits: &BTreeMap<Point, Option<Value>>) -> Option<Edge> {
    rewrite(objects, root, &Vec::from_iter(edits.iter().map(|(point, value)| (point, value.as_ref()))))
        .unwrap()
}

#[test]
fn edits_clips_and_diffs_equal_a_map() {
    let mut tallest = 0;
    for seed in zgrid_testkit::cases(9) {
        let mut random = fastrand::Rng::with_seed(seed);
        let (rank, reach) = [(1, 80), (2, 11), (3, 5)][seed as usize % 3];
        let (objects, all) = (Objects::new(Arc::new(MemoryStore::new()), 0), Bounds::everything(rank));
        let mut versions: Vec<(Option<Edge>, Model)> = vec![(None, Model::new())];
        for round in 0..30u8 {
            let (mut root, mut model) = versions.last().unwrap().clone();
            if random.u8(..3) == 0 {
                let (axis, cut) = (random.usize(..rank), random.i64(-reach..reach));
                let (low, high) = if cut < 0 { (cut, i64::MAX) } else { (i64::MIN, cut) };
                let clip = all.slab(axis, low, high).unwrap();
                root = root.and_then(|root| root.clipped(&clip));
                model.retain(|point, _| clip.contains(point));
            } else {
                let value = (random.u8(..4) > 0).then(|| Value::Inline([round].into()));
                let (area, density) = (random_box(&mut random, rank, reach), random.u8(1..=4));
                let chosen = points(&area).filter(|_| random.u8(..4) < density);
                let edits: BTreeMap<_, _> = chosen.map(|point| (point, value.clone())).collect();
                root = apply(&objects, root.as_ref(), &edits);
                model.retain(|point, _| !edits.contains_key(point));
                model.extend(edits.into_iter().filter_map(|(point, value)| Some((point, value?))));
            }
            tallest = tallest.max(root.as_ref().map_or(0, |root| root.height));
            let walked: Vec<_> = Walk::new(&objects, root.as_ref(), &all).map(Result::unwrap).collect();
            assert_eq!(walked, Vec::from_iter(model.clone()), "seed {seed}");
            for point in points(&random_box(&mut random, rank, reach)) {
                let found = root.as_ref().and_then(|root| get(&objects, root, &point).unwrap());
                assert_eq!(found.as_ref(), model.get(&point), "seed {seed}");
            }
            let (old_root, old) = &versions[random.usize(..versions.len())];
            let (mut found, walk) =
                (Vec::new(), |root: &Option<Edge>| Walk::new(&objects, root.as_ref(), &all));
            differences(walk(old_root), walk(&root), |point| found.push(point)).unwrap();
            let differing = old.keys().chain(model.keys()).filter(|at| old.get(at) != model.get(at)).cloned();
            assert_eq!(found, Vec::from_iter(BTreeSet::from_iter(differing)), "seed {seed}");
            versions.push((root, model));
        }
    }
    assert!(tallest >= 3);
}

#[test]
fn a_rolling_window_stays_low() {
    for axis in 0..2 {
        let (objects, all) = (Objects::new(Arc::new(MemoryStore::new()), 0), Bounds::everything(2));
        let area = Bounds { low: [0, 0].into_iter().collect(), high: [3, 3].into_iter().collect() };
        let mut root: Option<Edge> = None;
        for day in -100..400 {
            let at =
                |point: Point| (0..2).map(|other| if other == axis { day } else { point[other] }).collect();
            let edits = points(&area).map(|point| (at(point), Some(Value::Inline([1].into())))).collect();
            root = root.and_then(|root| root.clipped(&all.slab(axis, day - 7, day).unwrap()));
            root = apply(&objects, root.as_ref(), &edits);
            assert!(root.as_ref().unwrap().height <= 4, "day {day}");
        }
        assert_eq!(Walk::new(&objects, root.as_ref(), &all).count(), 32);
    }
}

#[test]
fn box_sets_meet_where_their_points_do() {
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..200 {
        let mut make = || {
            let (area, mut set) = (random_box(&mut random, 2, 8), BoxSet::default());
            let chosen: BTreeSet<_> = points(&area).filter(|_| random.u8(..8) <= round % 8).collect();
            chosen.iter().for_each(|point| set.add_point(point));
            set.join();
            assert_eq!(BTreeSet::from_iter(set.boxes().iter().flat_map(points)), chosen);
            (set, chosen)
        };
        let ((mut a, in_a), (b, in_b)) = (make(), make());
        assert_eq!(a.meets(&b), !in_a.is_disjoint(&in_b));
        a.coarsen(2);
        assert!(a.boxes().len() <= 2 && in_a.iter().all(|at| a.boxes().iter().any(|kept| kept.contains(at))));
    }
}
