//! An array's `zarr.json`.

use crate::error::{invalid, unsupported};
use crate::json::{self, Attributes, Value, json};
use crate::{
    ArrayMetadata, ChunkGrid, ChunkKeyEncoding, CodecSpec, DataType, FillValue, Result, chain, codec,
};

impl ArrayMetadata {
    /// Reads a parsed `zarr.json`.
    ///
    /// # Errors
    /// If it is not a valid array, or needs an extension that zgrid lacks.
    pub fn from_v3_json(document: Value) -> Result<Self> {
        let mut members = header(document, "array")?;
        let shape = json::integers(&json::take(&mut members, "shape")?, "shape")?;
        let data_type = DataType::from_json(&json::take(&mut members, "data_type")?)?;
        let codecs = CodecSpec::list_from_json(&json::take(&mut members, "codecs")?)?;
        let inner = chain::inner_chunk_shape(&codecs, shape.len())?;
        let grid = ChunkGrid::from_json(&json::take(&mut members, "chunk_grid")?, &shape, inner.as_deref())?;
        let names = json::take_optional(&mut members, "dimension_names").map(dimension_names).transpose()?;
        if let Some(used) =
            json::take_optional(&mut members, "storage_transformers").filter(|list| *list != json!([]))
        {
            return Err(unsupported!("storage transformers are not supported: {}", json::quote(&used)));
        }
        let mut array = Self {
            layout: grid.clone().into(),
            fill_value: FillValue::from_json(&json::take(&mut members, "fill_value")?, &data_type)?,
            data_type,
            codecs: Vec::new().into(),
            key_encoding: ChunkKeyEncoding::from_json(&json::take(&mut members, "chunk_key_encoding")?)?,
            attributes: attributes(&mut members)?.into(),
            dimension_names: None,
            image_axes: None,
            extra: ignorable(members)?,
            v2: None,
        };
        array.set_chain(grid, codecs)?;
        match names {
            Some(names) => array.with_dimension_names(names),
            None => Ok(array),
        }
    }

    /// The array's `zarr.json`; or its `.zarray`, which holds no attributes.
    pub fn to_json(&self) -> Value {
        if let Some(v2) = &self.v2 {
            return with_extra(v2.document(&self.layout, self.key_encoding), &self.extra);
        }
        let mut document = json!({
            "zarr_format": 3,
            "node_type": "array",
            "shape": self.shape(),
            "data_type": self.data_type.to_json(),
            "chunk_grid": self.layout.write_grid().to_json(),
            "chunk_key_encoding": self.key_encoding.to_json(),
            "fill_value": self.fill_value.to_json(&self.data_type),
            "codecs": codec::list_to_json(&self.codecs),
            "attributes": *self.attributes,
        });
        if let Some(names) = &self.dimension_names {
            document["dimension_names"] = json!(names);
        }
        with_extra(document, &self.extra)
    }
}

/// Checks `zarr_format` and `node_type`, and returns the other members.
pub(crate) fn header(document: Value, node_type: &str) -> Result<Attributes> {
    let mut members = json::object(document, "the document")?;
    let format = json::take(&mut members, "zarr_format")?;
    if format != 3 {
        return Err(unsupported!("`zarr_format` is {}, but a zarr.json must have 3", json::quote(&format)));
    }
    match json::take(&mut members, "node_type")? {
        found if found == node_type => Ok(members),
        found => Err(invalid!("`node_type` is {}, where \"{node_type}\" is expected", json::quote(&found))),
    }
}

pub(crate) fn attributes(members: &mut Attributes) -> Result<Attributes> {
    json::take_optional(members, "attributes")
        .map_or(Ok(Attributes::new()), |value| json::object(value, "`attributes`"))
}

/// What is left of a document once the known members are taken must say that it can be ignored.
pub(crate) fn ignorable(members: Attributes) -> Result<Attributes> {
    match members.iter().find(|(_, value)| value.get("must_understand") != Some(&Value::Bool(false))) {
        Some((name, _)) => Err(unsupported!(
            "the member {name:?} is unknown and may change how the data is read; \
             if it doesn't, move it into `attributes` or give it \"must_understand\": false"
        )),
        None => Ok(members),
    }
}

pub(crate) fn with_extra(mut document: Value, extra: &Attributes) -> Value {
    for (name, value) in extra {
        document[name] = value.clone();
    }
    document
}

fn dimension_names(value: Value) -> Result<Vec<Option<String>>> {
    let name = |name: &Value| if name.is_null() { Some(None) } else { Some(Some(name.as_str()?.to_owned())) };
    let names = value.as_array().and_then(|names| names.iter().map(name).collect());
    names.ok_or_else(|| {
        invalid!("`dimension_names` must be a list of names or nulls, not {}", json::quote(&value))
    })
}
