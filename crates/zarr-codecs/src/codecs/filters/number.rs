//! Numbers of any NumPy type, taken a block at a time so that no loop branches on the type.

use half::f16;
use zarr_meta::{DataType, Endian, FillValue};

use crate::codecs::bytes::swap_all;
use crate::context::append;
use crate::error::{corrupt, whole_elements};
use crate::input::Input;
use crate::settings::Settings;
use crate::{EncodedLen, Result};

/// Numbers in a block.
const BLOCK: usize = 512;
/// Above what the blocks of one call take.
pub(super) const WORKING_MEMORY: u64 = 64 << 10;

/// A type of number, with its byte order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Number {
    /// NumPy's letter: `b`, `i`, `u` or `f`.
    pub(super) kind: char,
    pub(super) size: usize,
    pub(super) is_big_endian: bool,
}

/// Both hold every value of their kind exactly.
#[derive(Clone)]
pub(super) enum Block {
    Integers(Vec<i128>),
    Floats(Vec<f64>),
}

impl Block {
    pub(super) fn into_floats(self) -> Vec<f64> {
        match self {
            Self::Floats(values) => values,
            Self::Integers(values) => {
                // Through 64 bits where it can, which is one instruction.
                values.iter().map(|&x| i64::try_from(x).map_or_else(|_| x as f64, |x| x as f64)).collect()
            }
        }
    }

    /// Rounds towards zero. NaN becomes the lowest `i64`, as on x86.
    pub(super) fn into_integers(self) -> Vec<i128> {
        let truncate = |&x: &f64| match x.abs() < 9e18 {
            true => (x as i64).into(),
            false if x.is_nan() => i64::MIN.into(),
            false => x as i128,
        };
        match self {
            Self::Integers(values) => values,
            Self::Floats(values) => values.iter().map(truncate).collect(),
        }
    }
}

impl Number {
    pub(super) const F64: Self = Self { kind: 'f', size: 8, is_big_endian: false };

    pub(super) fn of(data_type: &DataType, is_big_endian: bool) -> Option<Self> {
        let kind = if matches!(data_type.kind(), 'M' | 'm') { 'i' } else { data_type.kind() };
        Some(Self { kind, size: data_type.size()?, is_big_endian }).filter(|_| "biuf".contains(kind))
    }

    pub(super) fn is_float(self) -> bool {
        self.kind == 'f'
    }

    pub(super) fn range(self) -> std::ops::Range<i128> {
        let span = 1 << (8 * self.size);
        if self.kind == 'i' { -span / 2..span / 2 } else { 0..span }
    }

    /// The nearest value of this float type. Rounding an `f64` sum, product or quotient gives what narrower
    /// arithmetic would.
    #[inline]
    pub(super) fn round(self, x: f64) -> f64 {
        match self.size {
            2 => to_f16(x).to_f64_const(),
            4 => (x as f32).into(),
            _ => x,
        }
    }

    /// The value of this integer type with the same low bits.
    #[inline]
    pub(super) fn wrap(self, x: i128) -> i128 {
        let unused = 64 - 8 * self.size;
        if self.kind == 'i' {
            ((x as i64) << unused >> unused).into()
        } else {
            ((x as u64) << unused >> unused).into()
        }
    }

    pub(super) fn read(self, bytes: &[u8]) -> Block {
        let (mut bytes, mut swapped) = (bytes, Vec::new());
        if self.is_big_endian {
            swapped.extend_from_slice(bytes);
            swap_all(&mut swapped, self.size);
            bytes = &swapped;
        }
        macro_rules! read {
            ($block:ident, $type:ty) => {
                Block::$block(bytes.as_chunks().0.iter().map(|x| <$type>::from_le_bytes(*x).into()).collect())
            };
        }
        match (self.kind, self.size) {
            ('f', 2) => read!(Floats, f16),
            ('f', 4) => read!(Floats, f32),
            ('f', _) => read!(Floats, f64),
            ('i', 1) => read!(Integers, i8),
            ('i', 2) => read!(Integers, i16),
            ('i', 4) => read!(Integers, i32),
            ('i', _) => read!(Integers, i64),
            (_, 1) => read!(Integers, u8),
            (_, 2) => read!(Integers, u16),
            (_, 4) => read!(Integers, u32),
            _ => read!(Integers, u64),
        }
    }

    /// Casts as NumPy's `astype` does.
    pub(super) fn write(self, block: Block, out: &mut [u8]) {
        macro_rules! write {
            ($values:expr, $cast:expr) => {
                out.as_chunks_mut().0.iter_mut().zip($values).for_each(|(to, x)| *to = $cast(x).to_le_bytes())
            };
        }
        match (self.kind, self.size, block) {
            ('b', _, block) => write!(block.into_floats(), |x| u8::from(x != 0.0)),
            ('f', 2, block) => write!(block.into_floats(), to_f16),
            // Not through `f64`, which would round twice.
            ('f', 4, Block::Integers(values)) => write!(values, |x| x as f32),
            ('f', 4, Block::Floats(values)) => write!(values, |x| x as f32),
            ('f', _, block) => write!(block.into_floats(), |x: f64| x),
            (_, 1, block) => write!(block.into_integers(), |x| x as u8),
            (_, 2, block) => write!(block.into_integers(), |x| x as u16),
            (_, 4, block) => write!(block.into_integers(), |x| x as u32),
            (_, _, block) => write!(block.into_integers(), |x| x as u64),
        }
        if self.is_big_endian {
            swap_all(out, self.size);
        }
    }
}

impl std::fmt::Display for Number {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}", self.kind, self.size)
    }
}

pub(super) fn to_f16(x: f64) -> f16 {
    // `half` drops the low 32 bits before it rounds, so they must leave a trace.
    let bits = x.to_bits();
    f16::from_f64_const(f64::from_bits(bits | u64::from(bits as u32 != 0) << 32))
}

/// The type that a filter takes, and the type that it stores.
#[derive(Debug, Clone, Copy)]
pub(super) struct Types {
    pub(super) plain: Number,
    pub(super) stored: Number,
}

impl Types {
    /// Reads the two members that name them, and leaves the stored type in `input`.
    pub(super) fn new(settings: Settings<'_>, members: [&str; 2], input: &mut Input) -> Result<Self> {
        let named = |member: &str, default: (DataType, bool)| {
            let parse = |text: &str| {
                DataType::from_numpy(text).ok().or_else(|| Some((text.parse().ok()?, Endian::Little)))
            };
            let (data_type, is_big) = match settings.get(member) {
                None => Some(default),
                // Before `bytes`, numbers have no byte order yet.
                Some(name) => name
                    .as_str()
                    .and_then(parse)
                    .map(|(ty, endian)| (ty, endian == Endian::Big && input.is_serialized)),
            }
            .ok_or_else(|| settings.wrong(member, "a NumPy type"))?;
            let number =
                Number::of(&data_type, is_big).ok_or_else(|| settings.wrong(member, "a type of real number"));
            number.map(|number| (data_type, number))
        };
        let (plain_type, plain) = named(members[0], (input.data_type.clone(), input.is_big_endian))?;
        let (stored_type, stored) = named(members[1], (plain_type, plain.is_big_endian))?;
        if !input.is_serialized && input.data_type.size() != Some(plain.size) {
            return Err(settings.wrong(members[0], &format!("the type of the elements, {}", input.data_type)));
        }
        let mut fill = vec![0; stored.size];
        if let Some(number) = Number::of(&input.data_type, false) {
            Number { is_big_endian: false, ..stored }.write(number.read(input.fill.as_bytes()), &mut fill);
        }
        input.fill = FillValue::from_bytes(fill, &stored_type)?;
        (input.data_type, input.is_big_endian) = (stored_type, stored.is_big_endian);
        Ok(Self { plain, stored })
    }

    pub(super) fn encoded_len(self, decoded_len: u64) -> EncodedLen {
        EncodedLen::Exactly((decoded_len / self.plain.size as u64).saturating_mul(self.stored.size as u64))
    }

    pub(super) fn accepts(self, decoded_len: u64) -> Result<()> {
        whole_elements(decoded_len, self.plain.size)
    }

    /// Appends what `step` makes of each block, which it also gets as bytes.
    pub(super) fn encode(
        self,
        decoded: &[u8],
        out: &mut Vec<u8>,
        mut step: impl FnMut(Block, &[u8]) -> Result<Block>,
    ) -> Result<()> {
        self.accepts(decoded.len() as u64)?;
        let out = append(out, self.encoded_len(decoded.len() as u64).bound() as usize)?;
        for (from, to) in
            decoded.chunks(BLOCK * self.plain.size).zip(out.chunks_mut(BLOCK * self.stored.size))
        {
            self.stored.write(step(self.plain.read(from), from)?, to);
        }
        Ok(())
    }

    pub(super) fn decode(
        self,
        encoded: &[u8],
        out: &mut [u8],
        mut step: impl FnMut(Block) -> Block,
    ) -> Result<Option<usize>> {
        self.try_decode(encoded, out, |block| Ok(step(block)))
    }

    pub(super) fn try_decode(
        self,
        encoded: &[u8],
        out: &mut [u8],
        mut step: impl FnMut(Block) -> Result<Block>,
    ) -> Result<Option<usize>> {
        let Some(out) = room_for(encoded, self.stored.size, self.plain.size, out)? else { return Ok(None) };
        for (from, to) in
            encoded.chunks(BLOCK * self.stored.size).zip(out.chunks_mut(BLOCK * self.plain.size))
        {
            self.plain.write(step(self.stored.read(from))?, to);
        }
        Ok(Some(out.len()))
    }
}

/// The part of `out` that the decoded elements will fill; `None` if it is too short.
pub(super) fn room_for<'a>(
    encoded: &[u8],
    stored: usize,
    plain: usize,
    out: &'a mut [u8],
) -> Result<Option<&'a mut [u8]>> {
    match encoded.len().is_multiple_of(stored) {
        true => Ok(out.get_mut(..(encoded.len() / stored).saturating_mul(plain))),
        false => {
            Err(corrupt!("its {} bytes are not whole elements of {stored}; it is damaged", encoded.len()))
        }
    }
}
