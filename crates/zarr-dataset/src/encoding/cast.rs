//! Giving stored numbers another type. Floats round to the nearest; any other change of a value is an error.

use half::f16;
use zarr_meta::DataType;

use super::Encoding;
use super::value::{Number, Storage};
use crate::error::invalid;
use crate::{Error, Result};

/// Numbers that are widened at a time, so that no loop branches on a type.
const BLOCK: usize = 512;
/// A `f64` holds every integer below this.
const EXACT_LIMIT: f64 = (1_u64 << 53) as f64;

/// A change of type that keeps packing and units, and keeps missing values missing.
#[derive(Debug, Clone)]
pub(super) struct Cast {
    from: Storage,
    to: Storage,
    /// The masks that the new type holds exactly, and the others.
    kept_masks: Vec<Number>,
    lost_masks: Vec<Number>,
    /// What a NaN or a lost mask becomes, if there is such a number.
    missing: Option<Number>,
    result: Encoding,
}

impl Cast {
    /// # Errors
    /// Unless both types are booleans, integers or floats.
    pub(super) fn new(encoding: &Encoding, data_type: &DataType) -> Result<Self> {
        let is_plain = |data_type: &DataType| matches!(data_type.kind(), 'b' | 'i' | 'u' | 'f');
        let storages = encoding.storage.zip(Storage::of(data_type));
        let Some((from, to)) = storages.filter(|_| is_plain(&encoding.data_type) && is_plain(data_type))
        else {
            return Err(invalid!(
                "{} can't become {data_type}; only booleans, integers and floats change their type",
                encoding.data_type
            ));
        };
        let result = Encoding { data_type: data_type.clone(), storage: Some(to), ..encoding.clone() };
        let mut cast =
            Self { from, to, kept_masks: Vec::new(), lost_masks: Vec::new(), missing: None, result };
        let mut masks = Vec::new();
        for mask in encoding.masks().map(|mask| from.read(mask)) {
            match cast.nearest(mask).filter(|item| is_same(to.read(item), mask)) {
                Some(item) => {
                    masks.push(item);
                    cast.kept_masks.push(mask);
                }
                None => cast.lost_masks.push(mask),
            }
        }
        cast.result.masks = masks;
        cast.missing =
            if to.is_float() { Some(Number::Float(f64::NAN)) } else { cast.kept_masks.first().copied() };
        Ok(cast)
    }

    /// What the new elements mean.
    pub(super) fn encoding(&self) -> &Encoding {
        &self.result
    }

    /// Writes as many elements as `items` has.
    ///
    /// # Errors
    /// With the place in `items` of the first that doesn't fit.
    pub(super) fn apply(&self, items: &[u8], out: &mut [u8]) -> Result<(), (usize, Error)> {
        let (from, to, mut wide) = (self.from.size(), self.to.size(), [0.0; BLOCK]);
        for (nth, (items, out)) in items.chunks(BLOCK * from).zip(out.chunks_mut(BLOCK * to)).enumerate() {
            let wide = &mut wide[..items.len() / from];
            if self.widen(items, wide) && self.narrow(wide, out) {
                continue;
            }
            for (at, (item, out)) in items.chunks(from).zip(out.chunks_mut(to)).enumerate() {
                out.copy_from_slice(
                    &self.one(self.from.read(item)).map_err(|error| (nth * BLOCK + at, error))?,
                );
            }
        }
        Ok(())
    }

    /// The rule, of which [`widen`](Self::widen) and [`narrow`](Self::narrow) are the fast form for usual numbers.
    fn one(&self, number: Number) -> Result<Vec<u8>> {
        let data_type = &self.result.data_type;
        let spelled = match number {
            Number::Integer(number) => number.to_string(),
            Number::Float(number) => format!("{number:?}"),
        };
        if number.as_f64().is_nan() || self.lost_masks.contains(&number) {
            let item = self.missing.and_then(|missing| self.nearest(missing));
            return item.ok_or_else(|| invalid!("the missing value {spelled} doesn't fit in {data_type}"));
        }
        match self.nearest(number) {
            Some(item) if self.result.masks.contains(&item) && !self.kept_masks.contains(&number) => {
                Err(invalid!("{spelled} would round to the mark of a missing value in {data_type}"))
            }
            Some(item) => Ok(item),
            None if number.as_f64().fract().abs() > 0.0 && !self.to.is_float() => {
                Err(invalid!("{spelled} is not a whole number, so it doesn't fit in {data_type}"))
            }
            None => Err(invalid!("{spelled} doesn't fit in {data_type}")),
        }
    }

    /// `None` if the number is out of range, or no whole number for a type of those.
    fn nearest(&self, number: Number) -> Option<Vec<u8>> {
        let item = match (self.to, number) {
            (Storage::Float(2), _) => to_f16(number.as_f64()).to_le_bytes().into(),
            // Through `f64` it would round twice.
            (Storage::Float(4), Number::Integer(number)) => (number as f32).to_le_bytes().into(),
            _ => self.to.write(number)?,
        };
        let overflows = self.to.read(&item).as_f64().is_infinite() && number.as_f64().is_finite();
        let is_no_boolean = self.result.data_type.kind() == 'b' && item[0] > 1;
        (!overflows && !is_no_boolean).then_some(item)
    }

    /// Reads a block, with its missing values as the new type marks them. Tells whether that was exact.
    fn widen(&self, items: &[u8], wide: &mut [f64]) -> bool {
        macro_rules! read {
            ($read:expr) => {
                wide.iter_mut().zip(items.as_chunks().0).for_each(|(wide, item)| *wide = $read(*item) as f64)
            };
        }
        #[allow(clippy::unnecessary_cast, reason = "one macro serves every type")]
        match self.from {
            Storage::Signed(1) => read!(i8::from_le_bytes),
            Storage::Signed(2) => read!(i16::from_le_bytes),
            Storage::Signed(4) => read!(i32::from_le_bytes),
            Storage::Signed(_) => read!(i64::from_le_bytes),
            Storage::Unsigned(1) => read!(u8::from_le_bytes),
            Storage::Unsigned(2) => read!(u16::from_le_bytes),
            Storage::Unsigned(4) => read!(u32::from_le_bytes),
            Storage::Unsigned(_) => read!(u64::from_le_bytes),
            Storage::Float(2) => read!(|item| f16::from_le_bytes(item).to_f32()),
            Storage::Float(4) => read!(f32::from_le_bytes),
            Storage::Float(_) => read!(f64::from_le_bytes),
        }
        let is_long = !self.from.is_float() && self.from.size() == 8;
        if is_long && !all(wide, |x| x.abs() < EXACT_LIMIT) {
            return false;
        }
        let missing = self.missing.map_or(f64::NAN, Number::as_f64);
        for mask in self.lost_masks.iter().map(|mask| mask.as_f64()) {
            wide.iter_mut().for_each(|x| *x = if *x == mask { missing } else { *x });
        }
        if !missing.is_nan() {
            wide.iter_mut().for_each(|x| *x = if x.is_nan() { missing } else { *x });
        }
        true
    }

    /// Writes a block, and tells whether all of it fits.
    fn narrow(&self, wide: &[f64], out: &mut [u8]) -> bool {
        macro_rules! integers {
            ($type:ty) => {{
                let items = out.as_chunks_mut().0.iter_mut().zip(wide);
                items.fold(true, |fits, (item, &x)| {
                    *item = (x as $type).to_le_bytes();
                    fits & (x as $type as f64 == x) & (x.abs() < EXACT_LIMIT)
                })
            }};
        }
        macro_rules! floats {
            ($round:expr) => {{
                out.as_chunks_mut()
                    .0
                    .iter_mut()
                    .zip(wide)
                    .for_each(|(item, &x)| *item = $round(x).to_le_bytes());
                let stays_off = |mask: f64| all(wide, |x| (f64::from($round(x)) != mask) | (x == mask));
                let mut forbidden = self.kept_masks.iter().map(|mask| mask.as_f64());
                all(wide, |x| $round(x).is_finite() == x.is_finite()) && forbidden.all(stays_off)
            }};
        }
        match self.to {
            _ if self.result.data_type.kind() == 'b' => integers!(u8) && all(wide, |x| x <= 1.0),
            Storage::Signed(1) => integers!(i8),
            Storage::Signed(2) => integers!(i16),
            Storage::Signed(4) => integers!(i32),
            Storage::Signed(_) => integers!(i64),
            Storage::Unsigned(1) => integers!(u8),
            Storage::Unsigned(2) => integers!(u16),
            Storage::Unsigned(4) => integers!(u32),
            Storage::Unsigned(_) => integers!(u64),
            Storage::Float(2) => floats!(to_f16),
            Storage::Float(4) => floats!(|x: f64| x as f32),
            Storage::Float(_) => {
                out.as_chunks_mut().0.iter_mut().zip(wide).for_each(|(item, x)| *item = x.to_le_bytes());
                true
            }
        }
    }
}

/// Without an early exit, which would keep the loop from being vectorised.
fn all(numbers: &[f64], test: impl Fn(f64) -> bool) -> bool {
    numbers.iter().fold(true, |all, &x| all & test(x))
}

fn is_same(a: Number, b: Number) -> bool {
    match (a, b) {
        (Number::Integer(whole), Number::Float(x)) | (Number::Float(x), Number::Integer(whole)) => {
            x as i128 == whole && x.fract() == 0.0
        }
        _ => a == b,
    }
}

fn to_f16(x: f64) -> f16 {
    // `half` drops the low 32 bits before it rounds, so they must leave a trace.
    let bits = x.to_bits();
    f16::from_f64_const(f64::from_bits(bits | u64::from(bits as u32 != 0) << 32))
}
