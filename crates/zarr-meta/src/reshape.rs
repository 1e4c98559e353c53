//! The metadata of an array whose axes are reordered, or whose elements get another type.

use crate::array::ARRAY_DIMENSIONS;
use crate::{
    ArrayMetadata, ChunkGrid, ChunkKeyEncoding, ChunkLayout, CodecSpec, DataType, FillValue, GridKind,
    IndexLocation, Result, ZarrFormat,
};

/// A list with an entry for each axis, in which entry `i` is the old entry `order[i]`.
#[doc(hidden)]
pub fn permuted<T: Clone>(entries: &[T], order: &[usize]) -> Vec<T> {
    order.iter().map(|&axis| entries[axis].clone()).collect()
}

impl ChunkGrid {
    /// The grid whose axis `i` is this one's axis `order[i]`.
    #[doc(hidden)]
    pub fn transposed(&self, order: &[usize]) -> Result<Self> {
        let axes = permuted(self.axes(), order);
        if self.kind() == GridKind::Regular { Self::from_axes(axes) } else { Self::rectilinear(axes) }
    }
}

impl ArrayMetadata {
    /// The array whose axis `i` is this one's axis `order[i]`, which must name each axis once.
    #[doc(hidden)]
    pub fn transposed(mut self, order: &[usize]) -> Result<Self> {
        let inner = self.layout.chunks().filter(|_| self.layout.is_sharded());
        let inner = inner.map(|shape| permuted(&shape, order));
        let layout = ChunkLayout::new(self.layout.write_grid().transposed(order)?, inner.as_deref())?;
        self.dimension_names = self.dimension_names.map(|names| permuted(&names, order));
        self.image_axes = self.image_axes.map(|names| permuted(&names, order));
        for (key, value) in self.attributes.iter_mut().chain(&mut self.extra) {
            let mut lists = Vec::new();
            if key == ARRAY_DIMENSIONS {
                lists.push(value);
            } else if key.eq_ignore_ascii_case("_nczarr_array") {
                lists.extend(value.as_object_mut().into_iter().flat_map(|members| members.values_mut()));
            }
            for list in lists.into_iter().filter_map(|list| list.as_array_mut()) {
                if list.len() == order.len() {
                    *list = permuted(list, order);
                }
            }
        }
        let codecs = self.chunk_codecs();
        self.with_encoding(layout, codecs, IndexLocation::End)
    }

    /// A v3 array with elements of another type. It keeps the compressors and checksums, and loses the codecs that
    /// were made for the old type. The attributes stay as they are.
    #[doc(hidden)]
    pub fn with_data_type(mut self, data_type: DataType, fill_value: FillValue) -> Result<Self> {
        if self.format() == ZarrFormat::V2 {
            self = self.into_format(ZarrFormat::V3)?.with_key_encoding(ChunkKeyEncoding::DEFAULT)?;
        }
        let mut codecs = self.chunk_codecs();
        let was_compressed = codecs.iter().any(CodecSpec::compresses_numbers);
        codecs.retain(|codec| !codec.is_filter() && !codec.is_serializer() && !codec.compresses_numbers());
        for codec in &mut codecs {
            codec.configuration.retain(|setting, _| !matches!(setting.as_str(), "typesize" | "elementsize"));
        }
        if was_compressed {
            codecs.push(CodecSpec::zstd(3));
        }
        self.fill_value = FillValue::from_bytes(fill_value.as_bytes(), &data_type)?;
        self.data_type = data_type;
        self.with_codecs(codecs)
    }
}
