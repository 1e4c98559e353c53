//! Selections as text. On an array whose values are their own places, a chunked read must equal a plain one.
#![no_main]

use std::sync::{Arc, LazyLock};

use zarr_array::store::MemoryStore;
use zarr_array::{Array, ArrayBuilder, DataType, Selection};

static ARRAYS: LazyLock<[Array; 3]> = LazyLock::new(|| {
    let plain = || Array::builder([7, 5], DataType::UInt8).dimension_names(["time", "x"]);
    let filled = |builder: ArrayBuilder| {
        let array = builder.create(Arc::new(MemoryStore::new()), "").unwrap();
        array.write(.., &(1..=35).collect::<Vec<u8>>()).unwrap();
        array
    };
    [plain().chunks([7, 5]), plain().chunks([2, 1]).shards([4, 3]), plain().chunk_edges([[3, 4], [4, 1]])]
        .map(filled)
});

libfuzzer_sys::fuzz_target!(|typed: &str| {
    let Ok(selection) = typed.parse::<Selection>() else { return };
    let huge = Array::builder([i64::MAX as u64, 0], DataType::UInt8).chunks([1, 1]).metadata().unwrap();
    let _ = selection.resolve(&huge).map(|selected| (selected.shape(), selected.as_region()));
    for selection in [selection.clone(), selection.clipped()] {
        let Ok(selected) = selection.resolve(&ARRAYS[0].metadata()) else { continue };
        let [plain, others @ ..] =
            ARRAYS.each_ref().map(|array| array.read::<u8>(selection.clone()).unwrap());
        assert_eq!(plain.len() as u128, selected.element_count());
        assert!(!plain.contains(&0) && others.iter().all(|other| *other == plain));
    }
});
