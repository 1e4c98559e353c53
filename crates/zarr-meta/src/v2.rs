//! An array's `.zarray`, and its codecs in v3's terms.

use crate::codec::SHUFFLES;
use crate::error::{invalid, unsupported};
use crate::json::{self, Attributes, Value, json};
use crate::limits::MAX_MIXED_NUMBERS;
use crate::{
    ArrayMetadata, ChunkGrid, ChunkKeyEncoding, ChunkLayout, CodecSpec, DataType, Endian, Error, FillValue,
    Result, codec, fill, v3,
};

/// The members of a `.zarray` that are written back as they were read.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct V2Members {
    dtype: Value,
    column_major: bool,
    filters: Vec<Value>,
    compressor: Value,
    fill: Value,
}

impl ArrayMetadata {
    /// Reads a parsed `.zarray`, with the contents of its `.zattrs`.
    ///
    /// # Errors
    /// If it is not a valid array, or has a type that zgrid lacks.
    pub fn from_v2_json(document: Value, attributes: Attributes) -> Result<Self> {
        let mut members = header(document)?;
        let shape = json::integers(&json::take(&mut members, "shape")?, "shape")?;
        let grid =
            ChunkGrid::regular(&shape, &json::integers(&json::take(&mut members, "chunks")?, "chunks")?)?;
        let v2 = V2Members {
            dtype: json::take(&mut members, "dtype")?,
            column_major: match json::take(&mut members, "order")? {
                order if order == "C" || order == "F" => order == "F",
                order => return Err(invalid!("`order` must be \"C\" or \"F\", not {}", json::quote(&order))),
            },
            filters: match json::take_optional(&mut members, "filters") {
                None => Vec::new(),
                Some(Value::Array(filters)) => filters,
                Some(other) => {
                    return Err(invalid!("`filters` must be a list or null, not {}", json::quote(&other)));
                }
            },
            compressor: json::take_optional(&mut members, "compressor").unwrap_or_default(),
            fill: json::take_optional(&mut members, "fill_value").unwrap_or_default(),
        };
        let (data_type, codecs) = v2.chain(shape.len())?;
        let separator = members.shift_remove("dimension_separator");
        let mut array = Self {
            layout: grid.clone().into(),
            fill_value: v2.fill_value(&data_type)?,
            data_type,
            codecs: Vec::new(),
            key_encoding: ChunkKeyEncoding::V2.with_separator(separator.as_ref())?,
            attributes,
            dimension_names: None,
            image_axes: None,
            extra: members,
            v2: Some(v2),
        };
        array.set_chain(grid, codecs)?;
        Ok(array)
    }

    /// Spells the present chain, which may be in v3's order, as v2 members.
    pub(crate) fn into_v2_encoding(mut self) -> Result<Self> {
        check_layout(&self.layout)?;
        let rank = self.shape().len();
        let (mut order, mut endian, mut filters): (Vec<usize>, _, Vec<Value>) =
            ((0..rank).collect(), None, vec![]);
        for codec in &self.codecs {
            match codec.name.as_str() {
                "transpose" => order = codec.order(rank)?.into_iter().map(|axis| order[axis]).collect(),
                // After a filter the byte order is that of the filter's output, and v2 can't set it.
                "bytes" | "endian" if filters.is_empty() => endian = codec.get("endian"),
                "bytes" | "endian" => {}
                _ => filters.push(codec_to_v2(codec)),
            }
        }
        let mut v2 = self.v2.take().unwrap_or_default();
        if endian.is_none_or(|endian| endian != "mixed") {
            let is_big = endian.is_some_and(|endian| endian == "big");
            v2.dtype = self.data_type.to_v2_json(if is_big { Endian::Big } else { Endian::Little });
        }
        // v2 has two orders. Any other becomes C, which changes no value.
        v2.column_major = rank > 1 && order.into_iter().eq((0..rank).rev());
        let has_compressor =
            self.codecs.last().is_some_and(|last| !last.is_serializer() && !last.is_filter());
        v2.compressor = filters.pop_if(|_| has_compressor).unwrap_or_default();
        v2.filters = filters;
        (self.data_type, self.codecs) = v2.chain(rank)?;
        if self.data_type.kind() == 'V' && !v2.has_null_fill() {
            // A record's fill is spelled in the byte order that may just have changed.
            v2.set_fill(Some(&self.fill_value), &self.data_type)?;
        }
        self.v2 = Some(v2);
        Ok(self)
    }
}

pub(crate) fn header(document: Value) -> Result<Attributes> {
    let mut members = json::object(document, "the document")?;
    match json::take(&mut members, "zarr_format")? {
        format if format == 2 => Ok(members),
        format => Err(unsupported!("`zarr_format` is {}, but this file must have 2", json::quote(&format))),
    }
}

pub(crate) fn check_layout(layout: &ChunkLayout) -> Result<()> {
    match layout.is_sharded() || !layout.is_regular() {
        true => Err(unsupported!(
            "Zarr v2 has no shards or rectilinear grids; use plain regular chunks, or Zarr v3"
        )),
        false => Ok(()),
    }
}

impl V2Members {
    pub(crate) fn has_null_fill(&self) -> bool {
        self.fill.is_null()
    }

    pub(crate) fn set_fill(&mut self, value: Option<&FillValue>, data_type: &DataType) -> Result<()> {
        self.fill = match value {
            None => Value::Null,
            Some(value) if data_type.kind() == 'V' => fill::base64(&self.swapped(value.as_bytes().into())?),
            Some(value) => value.to_json(data_type),
        };
        if matches!(data_type.kind(), 'f' | 'c') && self.fill.to_string().contains("0x") {
            return Err(unsupported!(
                "Zarr v2 can't hold the NaN {} as a fill value; use plain NaN, or v3",
                self.fill
            ));
        }
        Ok(())
    }

    fn fill_value(&self, data_type: &DataType) -> Result<FillValue> {
        match data_type.kind() {
            _ if self.fill.is_null() => Ok(FillValue::default_for(data_type)),
            // zarr-python 2 wrote its default of 0 for types that are not numbers too.
            'T' | 'O' | 'U' | 'S' | 'V' if self.fill == 0 || self.fill == "" => {
                Ok(FillValue::default_for(data_type))
            }
            'V' => FillValue::from_bytes(
                self.swapped(FillValue::from_json(&self.fill, data_type)?.as_bytes().into())?,
                data_type,
            ),
            _ => FillValue::from_json(&self.fill, data_type),
        }
    }

    /// A record's fill is the base64 of its stored bytes, so it has the fields' byte orders.
    fn swapped(&self, mut record: Vec<u8>) -> Result<Vec<u8>> {
        for (offset, width) in DataType::from_v2_json(&self.dtype)?.1 {
            record[offset..offset + width].reverse();
        }
        Ok(record)
    }

    fn chain(&self, rank: usize) -> Result<(DataType, Vec<CodecSpec>)> {
        let stages =
            self.filters.iter().chain([&self.compressor].into_iter().filter(|value| !value.is_null()));
        let mut codecs = stages.map(codec_from_v2).collect::<Result<Vec<_>>>()?;
        let data_type = if self.dtype == "|O" || self.dtype == "O" {
            match codecs.first().map_or("no filter", CodecSpec::id) {
                "vlen-utf8" => DataType::String,
                "vlen-bytes" => DataType::Bytes,
                other => {
                    return Err(unsupported!(
                        "objects encoded with {other:?} are not supported; zgrid reads vlen-utf8 and vlen-bytes"
                    ));
                }
            }
        } else {
            let (data_type, big) = DataType::from_v2_json(&self.dtype)?;
            let bytes = match big.len() {
                0 => CodecSpec::bytes(Endian::Little),
                count if count == data_type.swap_units().len() => CodecSpec::bytes(Endian::Big),
                count if count > MAX_MIXED_NUMBERS => {
                    return Err(Error::Limit(format!(
                        "a record of mixed byte order has {count} big-endian numbers, and the limit is \
                         {MAX_MIXED_NUMBERS}"
                    )));
                }
                _ => CodecSpec::new("bytes", json!({"endian": "mixed", "big_endian": big})),
            };
            codecs.insert(0, bytes);
            data_type
        };
        if self.column_major && rank > 1 {
            codecs.insert(0, CodecSpec::transpose((0..rank).rev()));
        }
        let mut codecs = codec::complete(codecs, &data_type);
        for blosc in
            codecs.iter_mut().filter(|codec| codec.get("shuffle").is_some_and(|shuffle| *shuffle == -1))
        {
            let is_bytes = blosc.get("typesize").is_some_and(|size| *size == 1);
            blosc
                .configuration
                .insert("shuffle".into(), json!(if is_bytes { "bitshuffle" } else { "shuffle" }));
        }
        Ok((data_type, codecs))
    }

    pub(crate) fn document(&self, array: &ArrayMetadata) -> Value {
        let document = json!({
            "zarr_format": 2,
            "shape": array.shape(),
            "chunks": array.layout.chunks(),
            "dtype": self.dtype,
            "fill_value": self.fill,
            "order": if self.column_major { "F" } else { "C" },
            "filters": Some(&self.filters).filter(|filters| !filters.is_empty()),
            "compressor": self.compressor,
            "dimension_separator": array.key_encoding.separator(),
        });
        v3::with_extra(document, &array.extra)
    }
}

fn codec_from_v2(value: &Value) -> Result<CodecSpec> {
    let mut members = json::object(value.clone(), "a filter or compressor")?;
    let id = members.shift_remove("id").ok_or_else(|| invalid!("a compressor or filter has no `id`"))?;
    let id = id.as_str().ok_or_else(|| invalid!("a codec's `id` must be text, not {}", json::quote(&id)))?;
    // netCDF-C quotes its numbers.
    for setting in members.values_mut() {
        if let Some(number) = setting.as_str().and_then(|text| text.parse::<i64>().ok()) {
            *setting = json!(number);
        }
    }
    // v3 requires the members that numcodecs has defaults for, and allows no others.
    let get = |name: &str, default: Value| {
        members.get(name).filter(|value| !value.is_null()).cloned().unwrap_or(default)
    };
    Ok(match id {
        "zstd" => CodecSpec::new(
            id,
            json!({"level": get("level", json!(0)), "checksum": get("checksum", json!(false))}),
        ),
        "gzip" => {
            let level = get("level", json!(1));
            CodecSpec::new(id, json!({"level": if level == -1 { json!(6) } else { level }}))
        }
        "blosc" => {
            let shuffle = get("shuffle", json!(1));
            let named = shuffle.as_u64().and_then(|number| SHUFFLES.get(usize::try_from(number).ok()?));
            let configuration = json!({
                "cname": get("cname", json!("lz4")),
                "clevel": get("clevel", json!(5)),
                "shuffle": named.map_or(shuffle.clone(), |name| json!(name)),
                "blocksize": get("blocksize", json!(0)),
            });
            CodecSpec::new(id, configuration)
        }
        "crc32c" if get("location", json!("end")) == "end" => CodecSpec::crc32c(),
        "vlen-utf8" | "vlen-bytes" => CodecSpec::new(id, Value::Null),
        _ => CodecSpec::new(format!("numcodecs.{id}"), members.into()),
    })
}

fn codec_to_v2(codec: &CodecSpec) -> Value {
    let mut members = Attributes::from_iter([("id".into(), json!(codec.id()))]);
    members.extend(codec.configuration.clone());
    if codec.id() == "blosc" {
        members.shift_remove("typesize");
        if let Some(number) =
            SHUFFLES.iter().position(|name| codec.get("shuffle").is_some_and(|value| value == name))
        {
            members.insert("shuffle".into(), json!(number));
        }
    }
    // Older numcodecs and TensorStore refuse the member.
    if codec.get("checksum").is_some_and(|checksum| *checksum == false) {
        members.shift_remove("checksum");
    }
    members.into()
}
