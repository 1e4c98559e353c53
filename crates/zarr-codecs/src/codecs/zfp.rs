//! zfp, in both of its forms: numcodecs' `zfpy`, whose chunks start with zfp's header, and v3's `zfp`, whose
//! chunks don't.

use zarr_meta::DataType;
use zfp_rs::{
    ZfpBitStream, ZfpConfig, ZfpDimensionality, ZfpField, ZfpFieldMetadata, ZfpFieldMut, ZfpHeaderMask,
    ZfpScalar, ZfpScalarType, ZfpStreamAlignment,
};

use crate::context::{extend, out_of_memory};
use crate::error::{check_len, corrupt, invalid, limit, whole_elements};
use crate::input::Input;
use crate::settings::Settings;
use crate::shape::byte_len;
use crate::shaped::ShapedCodec;
use crate::{Codec, Context, EncodedLen, Error, Result, aligned};

/// Streams are whole words of this many bytes.
const WORD: usize = 8;
/// The longest header, in whole words.
const MAX_HEADER: usize = 3 * WORD;

#[derive(Debug)]
pub(crate) struct Zfp {
    scalar_type: ZfpScalarType,
    item_size: usize,
    mode: Mode,
    has_header: bool,
}

#[derive(Debug, Clone, Copy)]
enum Mode {
    /// Bits for each value. What that means for a block depends on the rank.
    Rate(f64),
    Fixed(ZfpConfig),
}

/// Calls a generic method with the Rust type of the elements.
macro_rules! for_scalar {
    ($zfp:ident.$method:ident($($argument:expr),*)) => {
        match $zfp.scalar_type {
            ZfpScalarType::I32 => $zfp.$method::<i32>($($argument),*),
            ZfpScalarType::I64 => $zfp.$method::<i64>($($argument),*),
            ZfpScalarType::F32 => $zfp.$method::<f32>($($argument),*),
            ZfpScalarType::F64 => $zfp.$method::<f64>($($argument),*),
        }
    };
}

/// `zfpy` after a v2 filter, which has flattened the chunk.
pub(crate) fn create(settings: Settings<'_>, input: &mut Input) -> Result<Box<dyn Codec>> {
    if input.is_big_endian {
        return Err(invalid!("the codec {:?} takes only little-endian numbers", settings.0.name));
    }
    Ok(Box::new(Flat(Zfp::new(settings, &input.data_type)?)))
}

/// zfpy numbers its modes, and is reversible wherever the mode's own setting is negative.
fn zfpy_mode(settings: Settings<'_>) -> Result<Mode> {
    let setting = |member| settings.number(member, Some(-1.0)).map(|value| (value >= 0.0).then_some(value));
    let lossy = match settings.integer("mode", Some(4), 2..=5)? {
        2 => setting("rate")?.map(Mode::Rate),
        3 => setting("precision")?.map(|bits| Mode::Fixed(ZfpConfig::fixed_precision(bits as u32))),
        4 => setting("tolerance")?.map(|error| Mode::Fixed(ZfpConfig::fixed_accuracy(error))),
        _ => None,
    };
    Ok(lossy.unwrap_or(Mode::Fixed(ZfpConfig::reversible())))
}

fn zfp_mode(settings: Settings<'_>) -> Result<Mode> {
    let unsigned = |member| settings.integer(member, None, 0..=u32::MAX.into()).map(|value| value as u32);
    let config = match settings.get("mode").and_then(|mode| mode.as_str()) {
        Some("reversible") => ZfpConfig::reversible(),
        Some("fixed_accuracy") => ZfpConfig::fixed_accuracy(settings.number("tolerance", None)?),
        Some("fixed_precision") => ZfpConfig::fixed_precision(unsigned("precision")?),
        Some("fixed_rate") => return settings.number("rate", None).map(Mode::Rate),
        Some("expert") => {
            let min_exp = settings.integer("minexp", None, i32::MIN.into()..=i32::MAX.into())? as i32;
            ZfpConfig::expert(unsigned("minbits")?, unsigned("maxbits")?, unsigned("maxprec")?, min_exp)
                .map_err(misconfigured)?
        }
        _ => {
            let modes = "one of reversible, fixed_accuracy, fixed_precision, fixed_rate, expert";
            return Err(settings.wrong("mode", modes));
        }
    };
    Ok(Mode::Fixed(config))
}

fn misconfigured(cause: impl std::fmt::Display) -> Error {
    invalid!("zfp can't use its settings: {cause}")
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    corrupt!("its zfp data is damaged or cut short: {cause}")
}

/// zfp's sizes: the fastest axis first, and 0 for those that it doesn't have.
fn dims(shape: &[u64]) -> Result<[usize; 4]> {
    if shape.len() > 4 {
        return Err(limit!("zfp takes chunks of at most 4 axes, not {}; use another codec", shape.len()));
    }
    let mut dims = [1, 0, 0, 0];
    dims.iter_mut().zip(shape.iter().rev()).for_each(|(dim, &edge)| *dim = edge as usize);
    Ok(dims)
}

/// A stream of the whole words, so that one that is cut short isn't padded with zeros.
fn stream_of(encoded: &[u8]) -> Result<ZfpBitStream> {
    let whole = &encoded[..encoded.len() - encoded.len() % WORD];
    ZfpBitStream::from_bytes(whole).map_err(|_| out_of_memory(whole.len() as u64))
}

impl Zfp {
    pub(crate) fn new(settings: Settings<'_>, data_type: &DataType) -> Result<Self> {
        let (scalar_type, item_size) = match data_type {
            DataType::Int32 => (ZfpScalarType::I32, 4),
            DataType::Int64 | DataType::DateTime { .. } | DataType::TimeDelta { .. } => {
                (ZfpScalarType::I64, 8)
            }
            DataType::Float32 => (ZfpScalarType::F32, 4),
            DataType::Float64 => (ZfpScalarType::F64, 8),
            _ => return Err(settings.not_for_type(data_type)),
        };
        let has_header = settings.0.id() == "zfpy";
        let mode = if has_header { zfpy_mode(settings)? } else { zfp_mode(settings)? };
        Ok(Self { scalar_type, item_size, mode, has_header })
    }

    fn config(&self, shape: &[u64]) -> Result<ZfpConfig> {
        match self.mode {
            Mode::Fixed(config) => Ok(config),
            Mode::Rate(rate) => {
                let rank = ZfpDimensionality::try_from(shape.len().max(1) as u32).map_err(misconfigured)?;
                ZfpConfig::fixed_rate(rate, self.scalar_type, rank, ZfpStreamAlignment::Unaligned)
                    .map_err(misconfigured)
            }
        }
    }

    /// The settings, the sizes and the decoded length of a stream, which is left at its first block. A header
    /// overrides the array's metadata, as it does in zfpy.
    fn open(&self, stream: &mut ZfpBitStream, shape: &[u64]) -> Result<(ZfpConfig, [usize; 4], u64)> {
        if !self.has_header {
            return Ok((self.config(shape)?, dims(shape)?, byte_len(shape, self.item_size)));
        }
        let header = stream.read_header(ZfpHeaderMask::FULL).map_err(damaged)?;
        match header.config.zip(header.metadata) {
            Some((config, field)) if field.scalar_type == self.scalar_type => {
                let stated_shape = field.dims.map(|dim| dim.max(1) as u64);
                Ok((config, field.dims, byte_len(&stated_shape, self.item_size)))
            }
            _ => Err(damaged("its header names another type")),
        }
    }

    /// Decodes into the start of `out` and returns the length, or `None` if `out` is too short.
    fn decompress<N: ZfpScalar>(
        &self,
        encoded: &[u8],
        shape: &[u64],
        out: &mut [u8],
        cx: &mut Context,
    ) -> Result<Option<usize>> {
        let mut stream = stream_of(encoded)?;
        let (config, dims, len) = self.open(&mut stream, shape)?;
        let Some(out) = usize::try_from(len).ok().and_then(|len| out.get_mut(..len)) else { return Ok(None) };
        let used = aligned::write(out, cx, |numbers: &mut [N]| {
            stream
                .decompress(&config, &mut ZfpFieldMut::new(numbers, dims).map_err(damaged)?)
                .map_err(damaged)
        })?;
        match used <= encoded.len() {
            true => Ok(Some(out.len())),
            false => Err(damaged(format_args!("it has {} of {used} bytes", encoded.len()))),
        }
    }

    fn compress<N: ZfpScalar>(
        &self,
        elements: &[u8],
        shape: &[u64],
        out: &mut Vec<u8>,
        cx: &mut Context,
    ) -> Result<()> {
        let (config, dims, room) = (self.config(shape)?, dims(shape)?, self.bound(shape));
        let mut stream = usize::try_from(room)
            .ok()
            .and_then(|room| ZfpBitStream::new(room).ok())
            .ok_or_else(|| out_of_memory(room))?;
        aligned::read(elements, cx, |numbers: &[N]| {
            let field = ZfpField::new(numbers, dims).map_err(misconfigured)?;
            if self.has_header {
                stream
                    .write_header(&config, &field.metadata(), ZfpHeaderMask::FULL)
                    .map_err(misconfigured)?;
            }
            stream.compress(&config, &field).map_err(misconfigured)
        })?;
        extend(out, stream.as_bytes())
    }

    fn is_finite(&self, elements: &[u8]) -> bool {
        match self.scalar_type {
            ZfpScalarType::F32 => elements.as_chunks().0.iter().all(|x| f32::from_le_bytes(*x).is_finite()),
            ZfpScalarType::F64 => elements.as_chunks().0.iter().all(|x| f64::from_le_bytes(*x).is_finite()),
            _ => true,
        }
    }

    fn bound(&self, shape: &[u64]) -> u64 {
        let blocks = self.config(shape).ok().zip(dims(shape).ok());
        let blocks = blocks.and_then(|(config, dims)| config.maximum_size(self.scalar_type, dims));
        blocks.map_or(u64::MAX, |len| (len as u64).saturating_add(MAX_HEADER as u64))
    }

    fn stated_len(&self, encoded: &[u8], shape: &[u64]) -> Result<u64> {
        if encoded.is_empty() || !encoded.len().is_multiple_of(WORD) {
            return Err(damaged(format_args!("its {} bytes are not whole words", encoded.len())));
        }
        Ok(self.open(&mut stream_of(&encoded[..encoded.len().min(MAX_HEADER)])?, shape)?.2)
    }
}

impl ShapedCodec for Zfp {
    fn accepts(&self, shape: &[u64]) -> Result<()> {
        let field = ZfpFieldMetadata { scalar_type: self.scalar_type, dims: dims(shape)? };
        if self.has_header && field.to_bits().is_err() {
            return Err(limit!("the header of zfpy can't state a chunk of {shape:?}; use smaller chunks"));
        }
        self.config(shape).map(drop)
    }

    fn max_len(&self, shape: &[u64]) -> Option<u64> {
        Some(self.bound(shape))
    }

    fn memory(&self, shape: &[u64], _: bool) -> u64 {
        aligned::memory(byte_len(shape, self.item_size)).saturating_add(self.bound(shape))
    }

    fn is_lossless(&self) -> bool {
        matches!(self.mode, Mode::Fixed(config) if config == ZfpConfig::reversible())
    }

    fn check(&self, encoded: &[u8], shape: &[u64]) -> Result<()> {
        check_len(Some(self.stated_len(encoded, shape)?), byte_len(shape, self.item_size))
    }

    fn decode(
        &self,
        encoded: &[u8],
        shape: &[u64],
        out: &mut [u8],
        _: &mut Vec<u8>,
        cx: &mut Context,
    ) -> Result<()> {
        self.check(encoded, shape)?;
        let len = for_scalar!(self.decompress(encoded, shape, out, cx))?;
        check_len(len.map(|len| len as u64), out.len() as u64)
    }

    fn encode(
        &self,
        elements: &[u8],
        _: &[u8],
        shape: &[u64],
        out: &mut Vec<u8>,
        cx: &mut Context,
    ) -> Result<()> {
        // One such value would turn its whole block into noise.
        if !self.is_lossless() && !self.is_finite(elements) {
            return Err(invalid!(
                "lossy zfp can't hold NaN or an infinity, not even as the fill value that pads a chunk; use its \
                 reversible mode, or another codec"
            ));
        }
        for_scalar!(self.compress(elements, shape, out, cx))
    }
}

/// zfpy on a chunk of one axis.
#[derive(Debug)]
struct Flat(Zfp);

impl Flat {
    fn shape(&self, len: u64) -> [u64; 1] {
        [len / self.0.item_size as u64]
    }
}

impl Codec for Flat {
    fn encoded_len(&self, decoded_len: u64) -> EncodedLen {
        EncodedLen::AtMost(self.0.bound(&self.shape(decoded_len)))
    }

    fn accepts(&self, decoded_len: u64) -> Result<()> {
        whole_elements(decoded_len, self.0.item_size)?;
        self.0.accepts(&self.shape(decoded_len))
    }

    fn encode(&self, decoded: &[u8], out: &mut Vec<u8>, cx: &mut Context) -> Result<()> {
        self.accepts(decoded.len() as u64)?;
        self.0.encode(decoded, &[], &self.shape(decoded.len() as u64), out, cx)
    }

    fn decode(&self, encoded: &[u8], out: &mut [u8], cx: &mut Context) -> Result<Option<usize>> {
        self.inspect(encoded)?;
        let (zfp, shape) = (&self.0, self.shape(out.len() as u64));
        for_scalar!(zfp.decompress(encoded, &shape, out, cx))
    }

    fn inspect(&self, encoded: &[u8]) -> Result<Option<u64>> {
        self.0.stated_len(encoded, &[]).map(Some)
    }

    fn is_lossless(&self) -> bool {
        self.0.is_lossless()
    }

    fn decode_memory(&self, decoded_len: u64) -> u64 {
        self.0.memory(&self.shape(decoded_len), false)
    }

    fn encode_memory(&self, decoded_len: u64) -> u64 {
        self.0.memory(&self.shape(decoded_len), true)
    }
}
