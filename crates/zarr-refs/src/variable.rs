//! A variable of a file, and the Zarr metadata that it gets.

use std::ops::Range;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use zarr_array::store::{StoreError, StoreErrorKind, StoreResult};
use zarr_codecs::{Context, Handle};
use zarr_meta::json::{self, Value, json};
use zarr_meta::{ArrayMetadata, ChunkGrid, CodecSpec, DataType, FillValue};

use crate::attributes::Found;
use crate::contents::{Contents, Decoder, Storage};
use crate::fault::Result;

const MASK: &str = "_FillValue";

/// One array in a file.
#[derive(Debug)]
#[non_exhaustive]
pub struct Variable {
    /// What a copy in Zarr v3 should say. A variable that isn't chunked has slabs of up to 4 MiB as its chunks.
    pub metadata: ArrayMetadata,
    #[doc(hidden)]
    pub contents: Contents,
    /// The attributes that are 32-bit floats, which decides the type that xarray unpacks to.
    #[doc(hidden)]
    pub float32_attributes: Vec<String>,
    /// The names of an enum's numbers, which a copy doesn't keep.
    #[doc(hidden)]
    pub enum_members: Vec<(String, u64)>,
}

/// What a netCDF or HDF5 header says of a variable.
pub(crate) struct Description {
    pub(crate) data_type: DataType,
    pub(crate) dimensions: Vec<String>,
    pub(crate) attributes: Found,
    pub(crate) enum_members: Vec<(String, u64)>,
    pub(crate) contents: Contents,
}

impl Variable {
    /// Replaces `elements` with those of `region`: in C order, little-endian and packed. Strings are
    /// [`Handle`]s into `heap`.
    ///
    /// # Errors
    /// If the region is not within the shape, the store fails, or the file is damaged or has changed.
    pub fn read(&self, region: &[Range<u64>], elements: &mut Vec<u8>, heap: &mut Vec<u8>) -> StoreResult<()> {
        let shape = self.metadata.shape();
        let is_within = |(range, &length): (&Range<u64>, _)| range.start <= range.end && range.end <= length;
        if region.len() != shape.len() || !region.iter().zip(shape).all(is_within) {
            let message = format!("{region:?} is not within the shape {shape:?} of {:?}", self.contents.path);
            return Err(StoreError::new(StoreErrorKind::Invalid, self.contents.place(), message));
        }
        let fill = self.metadata.fill_value().as_bytes();
        if self.metadata.data_type().size().is_some() {
            return self.contents.read(region, fill, (elements, heap), &mut Context::default());
        }
        self.contents.read(region, &Handle::FILL, (elements, heap), &mut Context::default())?;
        let stored_fill = Handle::push(heap, fill);
        for handle in elements.as_chunks_mut().0.iter_mut().filter(|handle| **handle == Handle::FILL) {
            *handle = stored_fill;
        }
        Ok(())
    }

    /// Gives a variable its metadata. `warn` is told what a copy can't keep.
    pub(crate) fn new(description: Description, warn: &mut dyn FnMut(String)) -> Result<Self> {
        let Description { data_type, dimensions, attributes, enum_members, mut contents } = description;
        let Found { values: mut attributes, float32 } = attributes;
        // xarray takes this one for a setting of the file's writer, and shows no such attribute.
        attributes.shift_remove("least_significant_digit");

        let mut fill = None;
        if let Some(mask) = attributes.get_mut(MASK) {
            fill = fill_of_mask(mask, &data_type);
            match mask_in_zarr(mask, &data_type) {
                Some(encoded) => *mask = encoded,
                None => {
                    let mask = json::print_line(&attributes.shift_remove(MASK).unwrap_or_default());
                    warn(format!(
                        "its {MASK} of {mask} is left out, as xarray can't take it for {data_type}"
                    ));
                }
            }
        }

        let (mut codec, chunk_shape) = (None, contents.default_chunk_shape(&contents.shape));
        if let Storage::Chunked(chunked) = &mut contents.storage {
            if let Decoder::Hdf5(filters) = &chunked.decoder {
                codec = filters.core_codec();
            }
            if contents.strings.is_none() {
                // In Zarr v2 xarray masks by the fill value, and it doesn't mask by netCDF's defaults.
                if fill.is_none() && Some(&chunked.unwritten) != default_fill(&data_type).as_ref() {
                    fill = FillValue::from_bytes(&*chunked.unwritten, &data_type).ok();
                }
                let fill = fill.get_or_insert_with(|| FillValue::default_for(&data_type)).as_bytes();
                chunked.omits_unwritten =
                    chunked.unwritten == fill && (chunked.extent == contents.shape || chunked.beyond == fill);
            }
        }

        let mut metadata = ArrayMetadata::new(ChunkGrid::regular(&contents.shape, &chunk_shape)?, data_type)?
            .with_codecs(vec![codec.unwrap_or_else(|| CodecSpec::zstd(3))])?
            .with_dimension_names(dimensions.into_iter().map(Some).collect())?;
        if let Some(fill) = fill {
            metadata = metadata.with_fill_value(fill)?;
        }
        *metadata.attributes_mut() = attributes;
        Ok(Self { metadata, contents, float32_attributes: float32, enum_members })
    }
}

/// The element that netCDF gives where nothing was written, if the variable names none.
pub(crate) fn default_fill(data_type: &DataType) -> Option<Vec<u8>> {
    let integer = |number: i64| Some(number.to_le_bytes()[..data_type.size()?].to_vec());
    match data_type {
        DataType::Int8 => integer(-127),
        DataType::Int16 => integer(-32_767),
        DataType::Int32 => integer(-2_147_483_647),
        DataType::Int64 => integer(i64::MIN + 2),
        DataType::UInt8 | DataType::UInt16 | DataType::UInt32 => integer(-1),
        DataType::UInt64 => integer(-2),
        DataType::Float32 => Some(9.969_21e36_f32.to_le_bytes().into()),
        DataType::Float64 => Some(9.969_209_968_386_869e36_f64.to_le_bytes().into()),
        _ => None,
    }
}

/// The element that an attribute `_FillValue` names.
fn fill_of_mask(mask: &Value, data_type: &DataType) -> Option<FillValue> {
    match (data_type.kind(), mask.as_str()) {
        ('S' | 'T', Some(text)) => FillValue::from_bytes(text, data_type).ok(),
        (_, Some(_)) => None,
        _ => FillValue::from_json(mask, data_type).ok(),
    }
}

/// `_FillValue` as xarray writes it in Zarr v3. On anything else it would fail to open the whole group.
fn mask_in_zarr(mask: &Value, data_type: &DataType) -> Option<Value> {
    let float = |mask: &Value| Some(json!(BASE64_STANDARD.encode(json::as_f64(mask)?.to_le_bytes())));
    match data_type.kind() {
        'f' => float(mask),
        'c' => mask.as_array().filter(|parts| parts.len() == 2)?.iter().map(float).collect(),
        'i' | 'u' if mask.is_i64() || mask.is_u64() => Some(mask.clone()),
        'i' | 'u' => mask
            .as_f64()
            .filter(|mask| mask.fract() == 0.0 && mask.abs() < 2f64.powi(63))
            .map(|mask| json!(mask as i64)),
        'b' => mask.is_boolean().then(|| mask.clone()),
        'S' => mask.as_str().filter(|text| text.is_ascii()).map(Value::from),
        'T' => mask.as_str().map(Value::from),
        _ => None,
    }
}
