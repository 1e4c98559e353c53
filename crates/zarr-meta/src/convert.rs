//! Moving an array between v2 and v3, so that zarr-python and xarray see the same data.
//!
//! xarray masks by the fill value in v2, but only by the attribute `_FillValue` in v3. An array with
//! dimension names may be xarray's, so its mask is carried over in both directions.

use crate::array::ARRAY_DIMENSIONS;
use crate::error::unsupported;
use crate::json::{self, Value, json};
use crate::v2_members::V2Members;
use crate::{
    ArrayMetadata, ChunkKeyEncoding, ChunkLayout, CodecSpec, DataType, Endian, FillValue, Result, ZarrFormat,
    chain, fill,
};

const MASK: &str = "_FillValue";

impl ArrayMetadata {
    /// The same array in a given version of Zarr. Chunk keys keep their v2 form, and chunks their bytes
    /// wherever [`shares_chunk_encoding`](Self::shares_chunk_encoding) says so.
    ///
    /// In v2 xarray's mask becomes the fill value, and without a mask any fill but NaN becomes null, so that
    /// it masks nothing. Then chunks that are absent from the v3 array have to be written.
    ///
    /// # Errors
    /// If that version can't express the array.
    pub fn into_format(self, format: ZarrFormat) -> Result<Self> {
        match format {
            _ if format == self.format() => Ok(self),
            ZarrFormat::V2 => self.into_v2(),
            ZarrFormat::V3 => self.into_v3(),
        }
    }

    /// Whether a chunk of one shape has the same bytes in both arrays, and so can move undecoded. Under
    /// shards this is about the inner chunks.
    pub fn shares_chunk_encoding(&self, other: &Self) -> bool {
        let chunk_chain = |array: &Self| match array.codecs.as_slice() {
            [sharding] if sharding.is_sharding() => chain::inner_codecs(sharding).ok(),
            _ if array.layout.is_sharded() => None,
            codecs if array.v2.is_some() && other.v2 != self.v2 => exact_v3_chain(codecs, &array.data_type),
            codecs => Some(codecs.to_vec()),
        };
        let canonical = |codecs: Vec<CodecSpec>| -> Vec<CodecSpec> {
            let has_no_order = |codec: &CodecSpec| codec.name == "bytes" && self.data_type.size() == Some(1);
            let plain = |codec| if has_no_order(&codec) { CodecSpec::bytes(Endian::Little) } else { codec };
            let codecs = chain::respelled(codecs, &self.data_type, self.shape().len());
            chain::arranged_for_v3(codecs).into_iter().map(plain).collect()
        };
        self.data_type == other.data_type
            && chunk_chain(self)
                .zip(chunk_chain(other))
                .is_some_and(|(ours, theirs)| canonical(ours) == canonical(theirs))
    }

    /// Whether the same stored chunks give the same values in both arrays, whatever their shards. That is all
    /// that can be known of an array whose codecs can't be run.
    #[doc(hidden)]
    pub fn has_same_chunks_as(&self, other: &Self) -> bool {
        self.layout.read_grid() == other.layout.read_grid()
            && self.fill_value == other.fill_value
            && self.shares_chunk_encoding(other)
    }

    /// The codecs for a copy in `layout` and `format` when none are asked for: the array's own, except where
    /// they would change values or can't be stored.
    #[doc(hidden)]
    pub fn codecs_for_copy(&self, layout: &ChunkLayout, format: ZarrFormat) -> Vec<CodecSpec> {
        let mut codecs = self.chunk_codecs();
        // Without the filters, the decoded values are stored as they are.
        if format == ZarrFormat::V2 && codecs.iter().any(|codec| codec.is_filter() && codec.is_v3_only()) {
            codecs.retain(|codec| !codec.is_filter() && codec.name != "bytes");
            codecs.iter_mut().for_each(|codec| drop(codec.configuration.shift_remove("typesize")));
        }
        // zfp rounds blocks of a chunk, so in other chunks it would round the values a second time.
        let is_recut = layout.read_grid() != self.layout.read_grid();
        let reversible_zfpy = || CodecSpec::new("numcodecs.zfpy", json!({"mode": 4, "tolerance": -1}));
        for codec in &mut codecs {
            match codec.id() {
                "zfp" if format == ZarrFormat::V2 => *codec = reversible_zfpy(),
                "zfpy" if is_recut => *codec = reversible_zfpy(),
                "zfp" if is_recut => *codec = CodecSpec::new("zfp", json!({"mode": "reversible"})),
                // netCDF-C refuses a negative level, and numcodecs refuses netCDF-C's spelling of one.
                "zstd"
                    if self.is_nczarr()
                        && codec.get("level").and_then(Value::as_i64).is_some_and(|level| level < 0) =>
                {
                    codec.configuration.insert("level".into(), json!(1));
                }
                // Only GDAL reads its blocks without a header.
                "lz4" => drop(codec.configuration.shift_remove("header")),
                _ => {}
            }
        }
        codecs
    }

    fn into_v3(mut self) -> Result<Self> {
        if has_array_field(&self.data_type) {
            return Err(unsupported!(
                "Zarr v3 has no record fields that are arrays; keep this array in Zarr v2"
            ));
        }
        let is_named = self.attributes.get(ARRAY_DIMENSIONS).and_then(Value::as_array).map(Vec::len);
        let is_named = is_named
            .or_else(|| Some(crate::nczarr::dimension_names(&self.attributes, &self.extra)?.len()))
            == Some(self.shape().len());
        self.dimension_names = (is_named || self.image_axes.is_some()).then(|| self.owned_names());
        if is_named {
            self.attributes.shift_remove(ARRAY_DIMENSIONS);
            // With no fill value, xarray masks by the attribute in v2 too, but there it is plain JSON.
            let mask = match self.has_null_fill() {
                true => self.attributes.get(MASK).and_then(|mask| mask_from_json(mask, &self.data_type)),
                false => Some(self.fill_value.clone()),
            };
            if let Some(mask) = mask.and_then(|mask| mask_to_json(&mask, &self.data_type)) {
                self.attributes.insert(MASK.into(), mask);
            }
        }
        let codecs = exact_v3_chain(&self.codecs, &self.data_type).unwrap_or_else(|| {
            let is_kept = |codec: &CodecSpec| {
                !codec.is_filter() && codec.name != "bytes" && !codec.compresses_numbers()
            };
            self.codecs.iter().filter(|codec| is_kept(codec)).cloned().collect()
        });
        self.v2 = None;
        self.extra.clear();
        self.with_codecs(codecs)
    }

    fn into_v2(mut self) -> Result<Self> {
        let mut fill = Some(self.fill_value.clone());
        let names = self.owned_names();
        let is_named = self.dimension_names.take().is_some() && names.iter().all(Option::is_some);
        // An image names its axes in its group, and its zeros must stay the fill, or it couldn't be sparse.
        let is_image = self.image_axes.is_some();
        if is_named && (!is_image || self.attributes.contains_key(MASK)) || names.is_empty() {
            match self.attributes.get(MASK).and_then(|mask| mask_from_json(mask, &self.data_type)) {
                Some(mask) => {
                    self.attributes.shift_remove(MASK);
                    fill = Some(mask);
                }
                // Otherwise xarray would take every element that equals the fill for missing.
                None => fill = fill.filter(|fill| masks_no_value(fill, &self.data_type)),
            }
            self.attributes.insert(ARRAY_DIMENSIONS.into(), json!(names));
        }
        // A null fill reads as "not a time", so a time array can't use it for zero.
        if matches!(self.data_type.kind(), 'M' | 'm') {
            fill = Some(self.fill_value.clone());
        }
        // OME-Zarr 0.4 requires nested keys.
        let is_nested = is_image || self.key_encoding == ChunkKeyEncoding::V2_NESTED;
        self.key_encoding = if is_nested { ChunkKeyEncoding::V2_NESTED } else { ChunkKeyEncoding::V2 };
        self.extra.clear();
        self.v2 = Some(V2Members::default().into());
        let mut array = self.into_v2_encoding()?;
        array.fill_value = fill.clone().unwrap_or_else(|| FillValue::default_for(&array.data_type));
        array.v2.iter_mut().try_for_each(|v2| v2.set_fill(fill.as_ref(), &array.data_type))?;
        Ok(array)
    }

    fn owned_names(&self) -> Vec<Option<String>> {
        self.dimension_names().into_iter().map(|name| name.map(str::to_owned)).collect()
    }
}

/// A v2 chain in v3's order, if that gives the same bytes: number filters move before `bytes`, which they
/// can when they come first, all is little-endian, and none views its input as another type.
fn exact_v3_chain(codecs: &[CodecSpec], data_type: &DataType) -> Option<Vec<CodecSpec>> {
    let at = codecs.iter().position(CodecSpec::is_serializer)?;
    let filters = codecs[at + 1..].iter().take_while(|codec| codec.is_filter()).count();
    let endian = codecs[at].get("endian").and_then(Value::as_str);
    let names_big = |codec: &CodecSpec| {
        codec.configuration.values().filter_map(Value::as_str).any(|t| t.starts_with('>'))
    };
    let passed_on = |input: DataType, filter: &CodecSpec| {
        let viewed = filter.get("decode_dtype").or(filter.get("dtype")).and_then(Value::as_str);
        let is_same = viewed.is_none_or(|text| DataType::from_numpy(text).is_ok_and(|view| view.0 == input));
        is_same.then(|| filter.stored_type().map_or(input, |stored| stored.0))
    };
    let is_exact = endian != Some("mixed")
        && codecs[at + 1..][..filters].iter().try_fold(data_type.clone(), passed_on).is_some()
        && !codecs[at + 1 + filters..].iter().any(CodecSpec::is_filter)
        && (endian == Some("little") || !codecs[at + 1..].iter().any(CodecSpec::compresses_numbers))
        && !codecs.iter().skip(at + filters + 2).any(CodecSpec::compresses_numbers)
        && (filters == 0 || endian == Some("little") && !codecs.iter().any(names_big));
    let mut chain = codecs.to_vec();
    chain[at..=at + filters].rotate_left(1);
    is_exact.then_some(chain)
}

/// Whether xarray shows the same values with this fill as its mask, as it does without a mask.
fn masks_no_value(fill: &FillValue, data_type: &DataType) -> bool {
    let bytes = fill.as_bytes();
    match data_type.kind() {
        'f' => fill::float_value(bytes).is_nan(),
        'c' => bytes.chunks(bytes.len() / 2).any(|part| fill::float_value(part).is_nan()),
        // Records are never masked.
        'V' => bytes.iter().any(|&byte| byte != 0),
        _ => false,
    }
}

fn has_array_field(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Struct(fields)
        if fields.iter().any(|field| !field.shape.is_empty() || has_array_field(&field.data_type)))
}

/// xarray's form of `_FillValue`. It has none for times and records.
fn mask_to_json(value: &FillValue, data_type: &DataType) -> Option<Value> {
    let float = |bytes: &[u8]| fill::base64(&fill::float_value(bytes).to_le_bytes());
    let bytes = value.as_bytes();
    match data_type.kind() {
        'f' => Some(float(bytes)),
        'c' => Some(bytes.chunks(bytes.len() / 2).map(float).collect()),
        'b' | 'i' | 'u' | 'U' | 'T' => Some(value.to_json(data_type)),
        'S' => bytes.is_ascii().then(|| json!(String::from_utf8_lossy(bytes).trim_end_matches('\0'))),
        _ => None,
    }
}

fn mask_from_json(mask: &Value, data_type: &DataType) -> Option<FillValue> {
    let float = |value: &Value| match fill::from_base64(value).map(<[u8; 8]>::try_from) {
        Some(Ok(bytes)) => json::number(f64::from_le_bytes(bytes)),
        _ => value.clone(),
    };
    let value = match data_type.kind() {
        'f' => float(mask),
        'c' => mask.as_array()?.iter().map(float).collect(),
        'S' => fill::base64(mask.as_str()?.as_bytes()),
        'b' | 'i' | 'u' | 'U' | 'T' => mask.clone(),
        _ => return None,
    };
    FillValue::from_json(&value, data_type).ok()
}
