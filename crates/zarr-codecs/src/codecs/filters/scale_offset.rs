//! v3's `scale_offset`: stores `(x - offset) * scale`, in the arithmetic of the elements' own type.

use zarr_meta::json::json;

use super::elementwise::{self, Mapping, Scalar, real_number};
use super::number::Number;
use crate::input::Input;
use crate::settings::Settings;
use crate::{Codec, Result};

/// `offset` and `scale` are of the elements' type.
#[derive(Debug)]
struct ScaleOffset {
    number: Number,
    offset: Scalar,
    scale: Scalar,
}

pub(crate) fn scale_offset(settings: Settings<'_>, input: &mut Input) -> Result<Box<dyn Codec>> {
    let data_type = input.data_type.clone();
    let number = real_number(settings, &data_type)?;
    let scalar = |member, default: u8| {
        Scalar::from_json(settings.get(member).unwrap_or(&json!(default)), &data_type)
            .ok_or_else(|| settings.wrong(member, &format!("a value of type {data_type}")))
    };
    let (offset, scale) = (scalar("offset", 0)?, scalar("scale", 1)?);
    if matches!(scale, Scalar::Integer(0) | Scalar::Float(0.0)) {
        return Err(settings.wrong("scale", "a number other than 0"));
    }
    elementwise::create(settings, input, data_type, ScaleOffset { number, offset, scale })
}

impl ScaleOffset {
    fn fitted(&self, x: i128) -> Option<Scalar> {
        self.number.range().contains(&x).then_some(Scalar::Integer(x))
    }
}

impl Mapping for ScaleOffset {
    fn encode(&self, value: Scalar) -> Option<Scalar> {
        use Scalar::{Float, Integer};
        match (value, self.offset, self.scale) {
            (Integer(x), Integer(offset), Integer(scale)) => self.fitted((x - offset).checked_mul(scale)?),
            (Float(x), Float(offset), Float(scale)) => {
                Some(Float(self.number.round(self.number.round(x - offset) * scale)))
            }
            _ => None,
        }
    }

    fn decode(&self, value: Scalar) -> Option<Scalar> {
        use Scalar::{Float, Integer};
        match (value, self.offset, self.scale) {
            (Integer(y), Integer(offset), Integer(scale)) if y % scale == 0 => {
                self.fitted(y / scale + offset)
            }
            (Float(y), Float(offset), Float(scale)) => {
                Some(Float(self.number.round(self.number.round(y / scale) + offset)))
            }
            _ => None,
        }
    }

    fn is_lossless(&self) -> bool {
        !self.number.is_float()
    }
}
