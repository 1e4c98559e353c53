//! The small datasets that are copied, and what a reader finds in a store.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use grid_introspect::store::Store;
use grid_introspect::{Array, DataType, Group, Node};

/// Each array's values by its path, or the reason why they can't be read.
pub(crate) type Values = BTreeMap<String, Result<Vec<u16>, String>>;

/// Steps and width of the main array, which has a chunk for each step. Over 16 chunks can count as sparse.
const SHAPES: [[u64; 2]; 2] = [[4, 64], [18, 8]];

/// Makes one array, or a group of two.
pub(crate) fn create(store: &Arc<dyn Store>, is_group: bool, rng: &mut Rng) {
    let [steps, width] = SHAPES[usize::from(rng.u8(..4) == 0)];
    let mut arrays = vec![("", steps)];
    if is_group {
        Group::create(store.clone(), "").unwrap();
        arrays = vec![("a", steps), ("b", 2)];
    }
    for (path, steps) in arrays {
        let builder = Array::builder([steps, width], DataType::UInt16).chunks([1, width]).codecs([]);
        let array = builder.dimension_names(["t", "x"]).create(store.clone(), path).unwrap();
        let (written, value) = (if steps > 16 { 4 } else { steps }, rng.u16(1..60_000));
        array.write(0..written, &Vec::from_iter((0..written * width).map(|nth| value + nth as u16))).unwrap();
    }
    if is_group && rng.bool() {
        Group::open(store.clone(), "").unwrap().consolidate().unwrap();
    }
}

/// Gives some steps of the main array other values of the same size, or none.
pub(crate) fn edit(store: &Arc<dyn Store>, is_group: bool, rng: &mut Rng) {
    let array = Array::open(store.clone(), if is_group { "a" } else { "" }).unwrap();
    let first = rng.u64(..3);
    array.fill(first..first + rng.u64(1..3), if rng.u8(..3) == 0 { 0 } else { rng.u16(1..) }).unwrap();
}

/// `None` if nothing opens there but the empty group that a look leaves.
pub(crate) fn values_at(store: &Arc<dyn Store>) -> Option<Values> {
    let read = |array: Array| array.read::<u16>(..).map_err(|error| error.to_string());
    match Node::open(store.clone(), "").ok()? {
        Node::Array(array) => Some([(String::new(), read(array))].into()),
        Node::Group(group) if group.metadata().attributes().contains_key("looked") => None,
        Node::Group(group) => {
            let summary = group.metadata().consolidated().unwrap_or_default();
            let member = |name: &str| match group.array(name) {
                Ok(array) => Some((name.to_owned(), read(array))),
                // A reader of the summary would take it for an array of nothing but fill.
                Err(error) => summary.contains_key(name).then(|| (name.to_owned(), Err(error.to_string()))),
            };
            Some(["a", "b"].into_iter().filter_map(member).collect())
        }
    }
}
