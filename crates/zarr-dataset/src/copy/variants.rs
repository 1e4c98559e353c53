//! VCF Zarr's `region_index`, which lists chunks of variants by number, and so goes stale in other chunks.

use crate::Dataset;
use crate::dataset::{join, name, parent};

/// The arrays of one VCF Zarr group that its index depends on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct VariantArrays {
    /// The path of `region_index`.
    pub index: String,
    /// The path of `variant_position`, whose chunks the index lists.
    pub position: String,
    /// The paths of `variant_contig` and `variant_length`, if both are there to rebuild the index from.
    pub contig_and_length: Option<[String; 2]>,
}

impl VariantArrays {
    /// Those of each group that has an index.
    pub fn find(dataset: &Dataset) -> Vec<Self> {
        let of_index = |index: &str| {
            let position = join(parent(index), "variant_position");
            let shape = dataset.array(&position)?.shape();
            let others = ["variant_contig", "variant_length"].map(|name| join(parent(index), name));
            let are_there =
                others.iter().all(|path| dataset.array(path).is_some_and(|array| array.shape() == shape));
            (shape.len() == 1).then(|| Self {
                index: index.into(),
                position,
                contig_and_length: are_there.then_some(others),
            })
        };
        let indexes = dataset
            .arrays()
            .filter(|(path, array)| name(path) == "region_index" && matches!(array.shape(), [_, 6]));
        indexes.filter_map(|(path, _)| of_index(path)).collect()
    }
}

/// An index that is being built. It has a row for each run of one contig within one chunk.
#[derive(Debug, Clone, Default)]
pub struct RegionIndex {
    rows: Vec<[i128; 6]>,
}

impl RegionIndex {
    /// Adds the next variant, which lies in the chunk with this number.
    pub fn push(&mut self, chunk: u64, contig: i128, position: i128, length: i128) {
        let (chunk, end) = (i128::from(chunk), position + length - 1);
        match self.rows.last_mut() {
            Some([in_chunk, of_contig, _, last, farthest, count])
                if (*in_chunk, *of_contig) == (chunk, contig) =>
            {
                (*last, *farthest, *count) = (position, end.max(*farthest), *count + 1);
            }
            _ => self.rows.push([chunk, contig, position, position, end, 1]),
        }
    }

    /// Each row: the chunk, the contig, the first and the last position, the farthest end, and how many variants.
    pub fn rows(&self) -> &[[i128; 6]] {
        &self.rows
    }
}
