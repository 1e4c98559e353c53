//! Elements as bytes, for callers that learn the data type only at run time.

use zarr_meta::DataType;

use crate::Element;

/// Elements to write, in C order, as little-endian bytes. Text of any length is UTF-8.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Raw<'a> {
    /// Fixed-size elements, one after another.
    Packed(&'a [u8]),
    /// A slice for each element, of any type. Fixed-width text and bytes are padded with zeros.
    Items(&'a [&'a [u8]]),
    /// One element for every place.
    Repeat(&'a [u8]),
}

/// Elements that were read, in C order, as little-endian bytes. Text of any length is UTF-8.
#[derive(Debug, Clone)]
pub struct Values {
    pub(crate) shape: Vec<u64>,
    pub(crate) data_type: DataType,
    pub(crate) bytes: Vec<u8>,
    /// For elements of any length, where each starts and ends in `bytes`.
    pub(crate) spans: Vec<[usize; 2]>,
}

impl Values {
    /// The shape of the selection.
    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// The type of the elements.
    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    /// The bytes of each element.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        let size = self.data_type.size();
        (0..size.map_or(self.spans.len(), |size| self.bytes.len() / size)).map(move |nth| {
            let [start, end] = size.map_or_else(|| self.spans[nth], |size| [nth * size, (nth + 1) * size]);
            &self.bytes[start..end]
        })
    }

    /// The elements one after another; `None` if their lengths vary.
    pub fn as_packed(&self) -> Option<&[u8]> {
        self.data_type.size().map(|_| self.bytes.as_slice())
    }

    /// As [`as_packed`](Self::as_packed), without a copy.
    pub fn into_packed(self) -> Option<Vec<u8>> {
        self.data_type.size().map(|_| self.bytes)
    }

    /// Each element as a `T`; `None` if that is not their type, or one is not valid text.
    pub fn to_vec<T: Element>(&self) -> Option<Vec<T>> {
        T::fits(&self.data_type)
            .then(|| self.iter().map(|item| T::from_item(item, &self.data_type)).collect())?
    }
}
