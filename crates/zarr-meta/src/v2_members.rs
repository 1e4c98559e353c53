//! The members of a `.zarray` that give the type, the codecs and the fill value, and what they are in v3's terms.

use crate::error::{invalid, unsupported};
use crate::json::{self, Attributes, Value, json};
use crate::limits::MAX_MIXED_NUMBERS;
use crate::{
    ChunkKeyEncoding, ChunkLayout, CodecSpec, DataType, Endian, Error, FillValue, Result, chain, fill,
    v2_codec,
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

pub(crate) fn check_layout(layout: &ChunkLayout) -> Result<()> {
    match layout.is_sharded() || !layout.is_regular() {
        true => Err(unsupported!(
            "Zarr v2 has no shards or rectilinear grids; use plain regular chunks, or Zarr v3"
        )),
        false => Ok(()),
    }
}

impl V2Members {
    pub(crate) fn take(members: &mut Attributes) -> Result<Self> {
        Ok(Self {
            dtype: json::take(members, "dtype")?,
            column_major: match json::take(members, "order")? {
                order if order == "C" || order == "F" => order == "F",
                order => return Err(invalid!("`order` must be \"C\" or \"F\", not {}", json::quote(&order))),
            },
            filters: match json::take_optional(members, "filters") {
                None => Vec::new(),
                Some(Value::Array(filters)) => filters,
                Some(other) => {
                    return Err(invalid!("`filters` must be a list or null, not {}", json::quote(&other)));
                }
            },
            compressor: json::take_optional(members, "compressor").unwrap_or_default(),
            fill: json::take_optional(members, "fill_value").unwrap_or_default(),
        })
    }

    /// Spells a chain, which may be in v3's order.
    pub(crate) fn set_chain(
        &mut self,
        codecs: &[CodecSpec],
        data_type: &DataType,
        rank: usize,
    ) -> Result<()> {
        let (mut order, mut endian): (Vec<usize>, _) = ((0..rank).collect(), None);
        let mut filters = Vec::new();
        for codec in codecs {
            match codec.name.as_str() {
                "transpose" => order = codec.order(rank)?.into_iter().map(|axis| order[axis]).collect(),
                // After a filter the byte order is that of the filter's output, and v2 can't set it.
                "bytes" | "endian" if filters.is_empty() => endian = codec.get("endian"),
                "bytes" | "endian" => {}
                _ => filters.push(v2_codec::to_json(codec)?),
            }
        }
        if endian.is_none_or(|endian| endian != "mixed") {
            let is_big = endian.is_some_and(|endian| endian == "big");
            self.dtype = data_type.to_v2_json(if is_big { Endian::Big } else { Endian::Little });
        }
        // v2 has two orders. Any other becomes C, which changes no value.
        self.column_major = rank > 1 && order.into_iter().eq((0..rank).rev());
        let is_compressor = |codec: &CodecSpec| {
            codec.compresses_numbers()
                || !(codec.is_serializer() || codec.is_filter() || codec.id() == "packbits")
        };
        let has_compressor = codecs.last().is_some_and(is_compressor);
        self.compressor = filters.pop_if(|_| has_compressor).unwrap_or_default();
        self.filters = filters;
        Ok(())
    }

    /// Whether the fill value says nothing that readers agree on. zarr-python 2 wrote its default of 0 for
    /// types that are not numbers too, and zarr-python 3 reads that as the text "0".
    pub(crate) fn has_null_fill(&self, data_type: &DataType) -> bool {
        self.fill.is_null() || self.fill == 0 && matches!(data_type.kind(), 'T' | 'O' | 'U' | 'S' | 'V')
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

    pub(crate) fn fill_value(&self, data_type: &DataType) -> Result<FillValue> {
        match data_type.kind() {
            _ if self.has_null_fill(data_type) => Ok(FillValue::default_for(data_type)),
            'V' if self.fill == "" => Ok(FillValue::default_for(data_type)),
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

    pub(crate) fn chain(&self, rank: usize) -> Result<(DataType, Vec<CodecSpec>)> {
        let stages =
            self.filters.iter().chain([&self.compressor].into_iter().filter(|value| !value.is_null()));
        let mut codecs = stages.map(v2_codec::from_json).collect::<Result<Vec<_>>>()?;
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
        let mut codecs = chain::respelled(codecs, &data_type, rank);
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

    pub(crate) fn document(&self, layout: &ChunkLayout, keys: ChunkKeyEncoding) -> Value {
        json!({
            "zarr_format": 2,
            "shape": layout.shape(),
            "chunks": layout.chunks(),
            "dtype": self.dtype,
            "fill_value": self.fill,
            "order": if self.column_major { "F" } else { "C" },
            "filters": Some(&self.filters).filter(|filters| !filters.is_empty()),
            "compressor": self.compressor,
            "dimension_separator": keys.separator(),
        })
    }
}
