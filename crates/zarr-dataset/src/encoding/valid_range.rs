//! CF's valid range. It is given in stored numbers and readers mask what lies outside it,
//! so it is unpacked with the values.

use zarr_meta::json::{self, Value, json};
use zarr_meta::{Attributes, DataType};

use super::{Encoding, Packing};

/// The least and the greatest valid value of a variable, unpacked.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ValidRange([Option<f64>; 2]);

impl ValidRange {
    /// The attributes that state it.
    pub const KEYS: [&str; 3] = ["valid_range", "valid_min", "valid_max"];

    /// No limit on either side.
    pub const OPEN: Self = Self([None; 2]);

    /// The arithmetic is that of the values, so that one on the very edge stays valid.
    pub fn new(attributes: &Attributes, encoding: &Encoding, decoded_type: &DataType) -> Self {
        let ends = match attributes.get("valid_range").and_then(Value::as_array).map(Vec::as_slice) {
            Some([least, greatest]) => [Some(least), Some(greatest)],
            _ => [attributes.get("valid_min"), attributes.get("valid_max")],
        };
        let stored = encoding.data_type();
        // CF wants the stored type. Floats beside packed integers are by custom unpacked already.
        let is_packed = stored.kind() == 'f' || !ends.into_iter().flatten().any(Value::is_f64);
        let packing = encoding.packing().filter(|_| is_packed);
        let is_unsigned = attributes.get("_Unsigned").and_then(Value::as_str) == Some("true");
        let unpack = |end: Option<&Value>| {
            let mut number = json::as_f64(end?).filter(|number| number.is_finite())?;
            if is_unsigned && is_packed && number < 0.0 {
                number += 256f64.powi(stored.size()? as i32);
            }
            Some(match packing {
                Some(Packing { scale, offset, .. }) if *decoded_type == DataType::Float32 => {
                    f64::from(number as f32 * scale as f32 + offset as f32)
                }
                Some(Packing { scale, offset, .. }) => number * scale + offset,
                None => number,
            })
        };
        let mut ends = ends.map(unpack);
        if packing.is_some_and(|packing| packing.scale < 0.0) {
            ends.reverse();
        }
        Self(ends)
    }

    /// The range that holds both.
    #[must_use]
    pub fn union(self, other: Self) -> Self {
        let (Self([a, b]), Self([c, d])) = (self, other);
        Self([a.zip(c).map(|(a, c)| a.min(c)), b.zip(d).map(|(b, d)| b.max(d))])
    }

    /// Replaces the range in the attributes of an unpacked array.
    pub fn write(self, attributes: &mut Attributes, data_type: &DataType) {
        let was_pair = attributes.contains_key("valid_range");
        attributes.retain(|key, _| !Self::KEYS.contains(&key.as_str()));
        let spelled = |end: f64| match data_type.kind() {
            'f' => json::number(end),
            'u' => json!(end as u64),
            _ => json!(end as i64),
        };
        match self.0.map(|end| end.map(spelled)) {
            [Some(least), Some(greatest)] if was_pair => {
                attributes.insert("valid_range".into(), Value::Array(vec![least, greatest]));
            }
            [least, greatest] => {
                attributes.extend(least.map(|end| ("valid_min".to_owned(), end)));
                attributes.extend(greatest.map(|end| ("valid_max".to_owned(), end)));
            }
        }
    }
}
