//! `zarr.json`, `.zarray`, `.zgroup` and `.zmetadata`, and every question about what they describe.
#![no_main]

use zarr_codecs::{Chain, Context};
use zarr_meta::{ArrayMetadata, GroupMetadata, NodeMetadata, Region, ZarrFormat, json};

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let Ok(document) = json::parse(text) else { return };
    assert_eq!(json::parse(json::print(&document).as_bytes()).as_ref(), Ok(&document));
    let attributes = document.get("attributes").cloned();
    let nodes = [
        NodeMetadata::from_v3_json(document.clone()),
        NodeMetadata::from_v2_json(document.get("shape").is_some(), document.clone(), attributes),
        GroupMetadata::new(ZarrFormat::V2).with_zmetadata(document).map(Into::into),
    ];
    for mut node in nodes.into_iter().flatten() {
        for format in [ZarrFormat::V3, ZarrFormat::V2] {
            zarr_meta::adapt_ome([("", &mut node.clone())], format);
        }
        match &mut node {
            NodeMetadata::Group(group) => drop(group.consolidated()),
            NodeMetadata::Array(array) => {
                question(array);
                let other = ZarrFormat::from_number(5 - u64::from(array.format().number())).unwrap();
                array.clone().into_format(other).iter().for_each(question);
            }
        }
    }
});

fn question(array: &ArrayMetadata) {
    let read_back = match array.format() {
        ZarrFormat::V2 => ArrayMetadata::from_v2_json(array.to_json(), array.attributes().clone()),
        _ => ArrayMetadata::from_v3_json(array.to_json()),
    };
    assert_eq!(read_back.as_ref(), Ok(array));
    let layout = array.layout();
    for sizes in [layout.read_chunk_sizes(), layout.write_chunk_sizes()] {
        let lengths = sizes.iter().map(|runs| runs.iter().map(|run| run.edge * run.count).sum::<u64>());
        assert!(lengths.eq(array.shape().iter().copied()));
    }
    assert_eq!(layout.misaligned_cuts(layout.write_grid()).unwrap().next(), None);
    rechunk::planning::grid_ideal_read_shape(layout.read_grid(), layout.write_grid()).unwrap();
    let _ = array.clone().with_shape(&array.shape().iter().map(|length| length * 2).collect::<Vec<_>>());
    let _ = (array.data_type().to_string(), array.shares_chunk_encoding(array));

    // A codec's settings are metadata too.
    let Ok(chain) = Chain::for_array(array) else { return };
    let shape = layout.write_grid().max_chunk_shape();
    let _ = (chain.max_encoded_len(&shape), chain.decode_memory(&shape), chain.is_lossless());
    let count = Region::whole(&shape).element_count();
    let is_small = count.saturating_mul(chain.item_size() as u128) <= 4096;
    if is_small && layout.read_grid().chunk_count() > 0 && chain.encode_memory(&shape) < 1 << 24 {
        let (elements, mut encoded) = (chain.fill().repeat(count as usize), Vec::new());
        if chain.encode(&elements, &[], &shape, &mut encoded, &mut Context::default()).is_ok() {
            zgrid_fuzz::decode(&chain, &encoded, &shape);
        }
    }
}
