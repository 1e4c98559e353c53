//! VCF Zarr's `region_index`, rebuilt for the variants and the chunks of a copy.

use std::ops::Range;
use std::sync::Arc;

use zarr_array::store::MemoryStore;
use zarr_array::{Node, Raw};
use zarr_dataset::copy::RegionIndex;
use zarr_dataset::{Encoding, Value};
use zarr_meta::{ArrayMetadata, Attributes, ChunkGrid, GridAxis, IndexLocation};

use super::values;
use crate::source::{ArraySource, ZarrSource};
use crate::{Error, Result};

/// Variants that are held at a time.
const BLOCK: u64 = 1 << 16;

/// A source in memory to copy in place of `old`. `columns` are each variant's contig, position and length, of
/// which `selected` are copied into `chunks`.
pub(super) fn rebuilt_index(
    old: &dyn ArraySource,
    columns: [&dyn ArraySource; 3],
    selected: Range<u64>,
    chunks: &GridAxis,
) -> Result<Arc<dyn ArraySource>> {
    let mut index = RegionIndex::default();
    for start in selected.clone().step_by(BLOCK as usize) {
        let block = start..selected.end.min(start + BLOCK);
        let [contigs, positions, lengths] = columns.map(|column| integers(column, block.clone()));
        let (contigs, positions, lengths) = (contigs?, positions?, lengths?);
        for (nth, variant) in block.enumerate() {
            let chunk = chunks.chunk_of(variant - selected.start).unwrap_or_default();
            index.push(chunk, contigs[nth], positions[nth], lengths[nth]);
        }
    }

    let (encoding, mut packed) = (unmasked(old.metadata()), Vec::new());
    for &number in index.rows().as_flattened() {
        let item = encoding.encode(&Value::Integer(number));
        packed.extend(item.map_err(|cause| Error::Invalid(format!("{}: {cause}", old.describe())))?);
    }
    let rows = index.rows().len() as u64;
    let layout = ChunkGrid::regular(&[rows, 6], &[rows.max(1), 6])?.into();
    let metadata =
        old.metadata().clone().with_encoding(layout, old.metadata().chunk_codecs(), IndexLocation::End)?;
    let array =
        Node::create(Arc::new(MemoryStore::new()), "", metadata.clone().into(), false)?.into_array()?;
    array.write_raw(.., Raw::Packed(&packed))?;
    Ok(Arc::new(ZarrSource::new(array.store().clone(), "", metadata)?))
}

/// VCF Zarr has its own marks for missing values, whatever the fill value is.
fn unmasked(array: &ArrayMetadata) -> Encoding {
    Encoding::new(array.data_type().clone(), &Attributes::new())
}

fn integers(column: &dyn ArraySource, range: Range<u64>) -> Result<Vec<i128>> {
    let wrong = || {
        Error::Invalid(format!(
            "{}: VCF Zarr needs integers here, to index the variants by",
            column.describe()
        ))
    };
    if !matches!(column.metadata().data_type().kind(), 'i' | 'u') {
        return Err(wrong());
    }
    let values = values::read(column, range, &unmasked(column.metadata()))?;
    values
        .into_iter()
        .map(|value| if let Value::Integer(number) = value { Ok(number) } else { Err(wrong()) })
        .collect()
}
