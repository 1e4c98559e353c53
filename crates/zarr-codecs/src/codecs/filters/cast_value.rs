//! v3's `cast_value`: stores each value in another type, with a chosen rounding and a chosen fate for those
//! that don't fit.

use std::collections::BTreeMap;

use half::f16;
use zarr_meta::DataType;
use zarr_meta::json::Value;

use super::elementwise::{self, Mapping, Scalar, real_number};
use super::number::{Number, to_f16};
use crate::input::Input;
use crate::settings::Settings;
use crate::{Codec, Result};

#[derive(Debug, Clone, Copy)]
enum Rounding {
    NearestEven,
    NearestAway,
    TowardsZero,
    TowardsPositive,
    TowardsNegative,
}

const ROUNDINGS: [(&str, Rounding); 5] = [
    ("nearest-even", Rounding::NearestEven),
    ("nearest-away", Rounding::NearestAway),
    ("towards-zero", Rounding::TowardsZero),
    ("towards-positive", Rounding::TowardsPositive),
    ("towards-negative", Rounding::TowardsNegative),
];

#[derive(Debug, Clone, Copy, PartialEq)]
enum OutOfRange {
    Refuse,
    Clamp,
    Wrap,
}

#[derive(Debug)]
struct CastValue {
    encode: Cast,
    decode: Cast,
}

/// One direction. Both have the same rounding, and the same rule for what is out of range.
#[derive(Debug)]
struct Cast {
    to: Number,
    rounding: Rounding,
    out_of_range: OutOfRange,
    /// The entries of `scalar_map`, by [`key`]. They come before every other rule.
    listed: BTreeMap<i128, Scalar>,
}

pub(crate) fn cast_value(settings: Settings<'_>, input: &mut Input) -> Result<Box<dyn Codec>> {
    let stored_type = settings.get("data_type").ok_or_else(|| settings.wrong("data_type", "a data type"))?;
    let stored_type = DataType::from_json(stored_type)?;
    let rounding = settings.choice("rounding", Rounding::NearestEven, &ROUNDINGS)?;
    let choices = [("clamp", OutOfRange::Clamp), ("wrap", OutOfRange::Wrap)];
    let out_of_range = settings.choice("out_of_range", OutOfRange::Refuse, &choices)?;
    if out_of_range == OutOfRange::Wrap && stored_type.kind() == 'f' {
        return Err(settings.wrong("out_of_range", "clamp, for a type of float"));
    }
    let cast = |direction: &str, from: &DataType, to: &DataType| -> Result<Cast> {
        let listed = scalar_map(settings.get("scalar_map"), direction, from, to).ok_or_else(|| {
            settings
                .wrong("scalar_map", &format!("an object whose `{direction}` lists pairs of {from} and {to}"))
        })?;
        Ok(Cast { to: real_number(settings, to)?, rounding, out_of_range, listed })
    };
    let mapping = CastValue {
        encode: cast("encode", &input.data_type, &stored_type)?,
        decode: cast("decode", &stored_type, &input.data_type)?,
    };
    elementwise::create(settings, input, stored_type, mapping)
}

/// `None` if it is malformed.
fn scalar_map(
    map: Option<&Value>,
    direction: &str,
    from: &DataType,
    to: &DataType,
) -> Option<BTreeMap<i128, Scalar>> {
    let mut listed = BTreeMap::new();
    let Some(map) = map else { return Some(listed) };
    let Some(pairs) = map.as_object()?.get(direction).filter(|pairs| !pairs.is_null()) else {
        return Some(listed);
    };
    for pair in pairs.as_array()? {
        let [before, after] = pair.as_array()?.as_slice() else { return None };
        listed.entry(key(Scalar::from_json(before, from)?)).or_insert(Scalar::from_json(after, to)?);
    }
    Some(listed)
}

/// The same for equal values of one type, and for all its NaNs.
fn key(value: Scalar) -> i128 {
    match value {
        Scalar::Integer(x) => x,
        Scalar::Float(x) if x.is_nan() => -1,
        // Adding zero drops the sign of a zero.
        Scalar::Float(x) => (x + 0.0).to_bits().into(),
    }
}

impl Cast {
    fn apply(&self, value: Scalar) -> Option<Scalar> {
        match self.listed.get(&key(value)) {
            Some(listed) => Some(*listed),
            None if self.to.is_float() => self.float(value).map(Scalar::Float),
            None => self.integer(value).map(Scalar::Integer),
        }
    }

    fn integer(&self, value: Scalar) -> Option<i128> {
        let whole = match value {
            Scalar::Integer(x) => x,
            Scalar::Float(x) if !x.is_finite() => return None,
            Scalar::Float(x) => {
                let rounded = match self.rounding {
                    Rounding::NearestEven => x.round_ties_even(),
                    Rounding::NearestAway => x.round(),
                    Rounding::TowardsZero => x.trunc(),
                    Rounding::TowardsPositive => x.ceil(),
                    Rounding::TowardsNegative => x.floor(),
                };
                // A float past this is out of every range, and its low 64 bits are zeros, as the bound's are.
                const BOUND: f64 = (1u128 << 120) as f64;
                rounded.clamp(-BOUND, BOUND) as i128
            }
        };
        let range = self.to.range();
        match self.out_of_range {
            _ if range.contains(&whole) => Some(whole),
            OutOfRange::Refuse => None,
            OutOfRange::Clamp => Some(whole.clamp(range.start, range.end - 1)),
            OutOfRange::Wrap => Some(self.to.wrap(whole)),
        }
    }

    fn float(&self, value: Scalar) -> Option<f64> {
        // The nearest value of the type, and how far the true one lies above it.
        let (nearest, excess) = match value {
            Scalar::Float(x) if !x.is_finite() => return Some(x),
            Scalar::Float(x) => {
                let nearest = self.to.round(x);
                (nearest, x - nearest)
            }
            Scalar::Integer(x) => {
                // Not through `f64`, which would round twice.
                let nearest = if self.to.size == 4 { (x as f32).into() } else { self.to.round(x as f64) };
                (nearest, x.saturating_sub(nearest as i128) as f64)
            }
        };
        let mut rounded = nearest;
        if excess != 0.0 && nearest.is_finite() {
            let other = self.neighbour(nearest, excess > 0.0);
            let takes_other = match self.rounding {
                Rounding::NearestEven => false,
                Rounding::NearestAway => 2.0 * excess == other - nearest && other.abs() > nearest.abs(),
                Rounding::TowardsZero => other.abs() < nearest.abs(),
                Rounding::TowardsPositive => excess > 0.0,
                Rounding::TowardsNegative => excess < 0.0,
            };
            if takes_other {
                rounded = other;
            }
        }
        // A float type is clamped to its infinities.
        (rounded.is_finite() || self.out_of_range == OutOfRange::Clamp).then_some(rounded)
    }

    /// The next value of the float type, upwards or downwards.
    fn neighbour(&self, x: f64, is_up: bool) -> f64 {
        if !is_up {
            return -self.neighbour(-x, true);
        }
        match self.to.size {
            2 if x == 0.0 => f16::MIN_POSITIVE_SUBNORMAL.to_f64(),
            2 => {
                f16::from_bits(to_f16(x).to_bits().wrapping_add_signed(if x > 0.0 { 1 } else { -1 })).to_f64()
            }
            4 => (x as f32).next_up().into(),
            _ => x.next_up(),
        }
    }
}

impl Mapping for CastValue {
    fn encode(&self, value: Scalar) -> Option<Scalar> {
        self.encode.apply(value)
    }

    fn decode(&self, value: Scalar) -> Option<Scalar> {
        self.decode.apply(value)
    }

    fn is_lossless(&self) -> bool {
        // Between integers a value is kept or refused, unless a rule changes it.
        let is_exact = |cast: &Cast| {
            !cast.to.is_float() && cast.out_of_range == OutOfRange::Refuse && cast.listed.is_empty()
        };
        is_exact(&self.encode) && is_exact(&self.decode)
    }
}
