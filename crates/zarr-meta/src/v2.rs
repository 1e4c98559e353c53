//! Reading an array's `.zarray`.

use crate::error::unsupported;
use crate::json::{self, Attributes, Value};
use crate::v2_members::V2Members;
use crate::{ArrayMetadata, ChunkGrid, ChunkKeyEncoding, Result};

impl ArrayMetadata {
    /// Reads a parsed `.zarray`, with the contents of its `.zattrs`.
    ///
    /// # Errors
    /// If it is not a valid array, or has a type that zgrid lacks.
    pub fn from_v2_json(document: Value, attributes: Attributes) -> Result<Self> {
        let mut members = header(document)?;
        let shape = json::integers(&json::take(&mut members, "shape")?, "shape")?;
        let grid = ChunkGrid::regular_from_json(&shape, json::take(&mut members, "chunks")?, "chunks", None)?;
        let v2 = V2Members::take(&mut members)?;
        let (data_type, codecs) = v2.chain(shape.len())?;
        let separator = members.shift_remove("dimension_separator");
        let mut array = Self {
            layout: grid.clone().into(),
            fill_value: v2.fill_value(&data_type)?,
            data_type,
            codecs: Vec::new().into(),
            key_encoding: ChunkKeyEncoding::V2.with_separator(separator.as_ref())?,
            attributes: attributes.into(),
            dimension_names: None,
            image_axes: None,
            extra: members,
            v2: Some(v2.into()),
        };
        array.set_chain(grid, codecs)?;
        Ok(array)
    }
}

pub(crate) fn header(document: Value) -> Result<Attributes> {
    let mut members = json::object(document, "the document")?;
    match json::take(&mut members, "zarr_format")? {
        format if format == 2 => Ok(members),
        format => Err(unsupported!("`zarr_format` is {}, but this file must have 2", json::quote(&format))),
    }
}
