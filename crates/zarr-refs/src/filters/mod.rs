//! HDF5's filter pipeline, as a chain of codecs over bytes.

mod bitshuffle;
mod lz4;
mod lzf;
mod special;

use std::sync::OnceLock;

use hdf5_reader::messages::filter_pipeline::FilterDescription;
use zarr_codecs::Chain;
use zarr_meta::json::json;
use zarr_meta::{CodecSpec, DataType, Endian, FillValue};

use crate::fault::{Result, damaged, unsupported};

// The numbers that the HDF Group has registered.
const DEFLATE: u16 = 1;
const SHUFFLE: u16 = 2;
const FLETCHER32: u16 = 3;
const SZIP: u16 = 4;
const NBIT: u16 = 5;
const SCALE_OFFSET: u16 = 6;
const BZIP2: u16 = 307;
const LZF: u16 = 32000;
const BLOSC: u16 = 32001;
const LZ4: u16 = 32004;
const BITSHUFFLE: u16 = 32008;
const ZSTD: u16 = 32015;

/// The filters of a variable, in the order in which they encode.
#[derive(Debug, Default)]
pub(crate) struct Filters {
    filters: Vec<(u16, Vec<u32>)>,
    /// For the chunks that skip no filter.
    whole: OnceLock<Chain>,
}

impl Filters {
    pub(crate) fn new(filters: Vec<FilterDescription>) -> Result<Self> {
        // A chunk's mask has a bit for each.
        if filters.len() > 32 {
            return Err(damaged!("it has {} filters", filters.len()));
        }
        let is_known =
            |id: u16| matches!(id, DEFLATE..=SCALE_OFFSET | BZIP2 | LZF | BLOSC | LZ4 | BITSHUFFLE | ZSTD);
        if let Some(FilterDescription { id, name, .. }) = filters.iter().find(|filter| !is_known(filter.id)) {
            let name = name.as_ref().map_or(String::new(), |name| format!(" ({name:?})"));
            return Err(unsupported!(
                "its filter {id}{name} is not supported; write the file again with another, as `h5repack -f GZIP=1` \
                 does"
            ));
        }
        let filters = filters.into_iter().map(|filter| (filter.id, filter.client_data)).collect();
        Ok(Self { filters, whole: OnceLock::new() })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.filters.is_empty()
    }

    /// The chain that decodes a chunk with this mask, or `None` if it is stored as it is.
    pub(crate) fn chain(&self, mask: u32) -> Result<Option<Chain>> {
        if mask.trailing_ones() as usize >= self.filters.len() {
            return Ok(None);
        }
        if let Some(chain) = self.whole.get().filter(|_| mask == 0) {
            return Ok(Some(chain.clone()));
        }
        let chain = self.new_chain(mask)?;
        if mask == 0 {
            let _ = self.whole.set(chain.clone());
        }
        Ok(Some(chain))
    }

    pub(crate) fn new_chain(&self, mask: u32) -> Result<Chain> {
        let mut codecs = vec![CodecSpec::bytes(Endian::Little)];
        let applied = self.filters.iter().enumerate().filter(|(nth, _)| mask >> nth & 1 == 0);
        for (_, (id, settings)) in applied {
            codecs.push(match *id {
                DEFLATE => CodecSpec::new("numcodecs.zlib", json!({"level": 1})),
                // After another filter the bytes need not be whole elements, which Zarr's shuffle insists on.
                SHUFFLE if codecs.len() == 1 => {
                    CodecSpec::new("numcodecs.shuffle", json!({"elementsize": settings.first().unwrap_or(&1)}))
                }
                FLETCHER32 => CodecSpec::new("numcodecs.fletcher32", json!({})),
                BZIP2 => CodecSpec::new("numcodecs.bz2", json!({"level": 9})),
                // A frame states its own settings.
                BLOSC => CodecSpec::new(
                    "blosc",
                    json!({"cname": "lz4", "clevel": 5, "shuffle": "noshuffle", "typesize": 1, "blocksize": 0}),
                ),
                ZSTD => CodecSpec::zstd(3),
                _ => special::spec(*id, settings),
            });
        }
        Ok(Chain::new(&codecs, &DataType::UInt8, &FillValue::default_for(&DataType::UInt8), 1)?)
    }

    /// The compressor as a core Zarr codec, if it is one.
    pub(crate) fn core_codec(&self) -> Option<CodecSpec> {
        self.filters.iter().find_map(|(id, settings)| {
            let setting = |nth: usize, default: u32| settings.get(nth).copied().unwrap_or(default);
            match *id {
                DEFLATE => Some(CodecSpec::gzip(setting(0, 5).min(9))),
                ZSTD => Some(CodecSpec::zstd((setting(0, 3) as i32).clamp(-131_072, 22))),
                BLOSC => {
                    // Few builds of blosc have snappy, which is number 3.
                    let compressors = ["blosclz", "lz4", "lz4hc", "lz4", "zlib", "zstd"];
                    let shuffle = ["noshuffle", "shuffle", "bitshuffle"].get(setting(5, 1) as usize)?;
                    Some(CodecSpec::blosc(
                        compressors.get(setting(6, 0) as usize)?,
                        setting(4, 5).min(9),
                        shuffle,
                    ))
                }
                _ => None,
            }
        })
    }

    /// Nanoseconds to decode a byte, as measured on noisy float fields, give or take a half.
    pub(crate) fn byte_cost(&self) -> f64 {
        let cost = |(id, _): &(u16, _)| match *id {
            SHUFFLE => 0.2,
            FLETCHER32 | BLOSC | LZ4 => 0.4,
            ZSTD | LZF | BITSHUFFLE => 1.5,
            DEFLATE => 2.5,
            BZIP2 => 25.0,
            _ => 8.0,
        };
        self.filters.iter().map(cost).sum()
    }
}
