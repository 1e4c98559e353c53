//! What the command takes as text: chunks, sizes, codecs and data types.
#![no_main]

use rechunk::{ChunkSpec, planning};
use zarr_meta::{ArrayMetadata, ChunkGrid, CodecSpec, DataType, text};

libfuzzer_sys::fuzz_target!(|typed: &str| {
    let _ = (CodecSpec::parse_chain(typed), typed.parse::<DataType>(), text::parse_bytes(typed));
    assert!(!text::escape(typed).contains(char::is_control));
    let Ok(spec) = typed.parse::<ChunkSpec>() else { return };
    assert_eq!(spec.to_string().parse::<ChunkSpec>().unwrap(), spec);
    for shape in [[90, 7], [0, 1], [1 << 40, 1 << 62]] {
        let array =
            ArrayMetadata::new(ChunkGrid::regular(&shape, &[6, 4]).unwrap(), DataType::Int16).unwrap();
        let array = array.with_dimension_names(vec![Some("time".into()), Some("x".into())]).unwrap();
        let Ok(grid) = spec.grid_for(&array) else { continue };
        let reads = planning::grid_n_reads_simple(array.layout().read_grid(), &grid).unwrap();
        assert!(reads >= grid.chunk_count());
        let _ = array.layout().misaligned_cuts(&grid).unwrap().next();
    }
});
