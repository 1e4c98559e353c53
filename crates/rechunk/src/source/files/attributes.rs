//! The attributes that say how to read a variable, beyond its encoding. A join keeps one file's for all its values.

use zarr_dataset::{Encoding, Packing};
use zarr_meta::json::{self, Value, json};
use zarr_meta::{Attributes, DataType};
use zarr_refs::Variable;

const FLAG_KEYS: [&str; 3] = ["flag_values", "flag_masks", "flag_meanings"];
const RANGE_KEYS: [&str; 3] = ["valid_range", "valid_min", "valid_max"];

/// What makes a reader decode the same element differently in two files, if anything does that no conversion mends.
pub(super) fn conflict(ours: &Variable, theirs: &Variable) -> Option<String> {
    let both = [ours, theirs];
    if ours.enum_members != theirs.enum_members {
        let [a, b] = both.map(|variable| {
            let members = variable.enum_members.iter().map(|(name, number)| format!("{name:?}={number}"));
            members.collect::<Vec<_>>().join(", ")
        });
        return Some(format!("the enum members [{a}] and [{b}]"));
    }
    let is_number = |variable: &Variable| {
        matches!(variable.metadata.data_type().kind(), 'b' | 'i' | 'u' | 'f' | 'M' | 'm')
    };
    let meant = |variable: &Variable, key: &str| {
        let value = variable.metadata.attributes().get(key)?;
        match key {
            "_Encoding" => Some(json!(value.as_str()?.to_ascii_lowercase().replace(['-', '_'], ""))),
            "dtype" => (value.as_str() == Some("bool")).then(|| value.clone()),
            // The masks of numbers are converted.
            _ => (!is_number(variable)).then(|| value.clone()),
        }
    };
    let keys = ["_Encoding", "dtype", "_FillValue", "missing_value"];
    let key = keys.into_iter().find(|key| meant(ours, key) != meant(theirs, key))?;
    let [a, b] =
        both.map(|variable| variable.metadata.attributes().get(key).map_or("none".into(), json::print_line));
    Some(format!("the {key} attributes {a} and {b}"))
}

/// An attribute that tells what values stand for or which are valid, and differs. Where the files are converted, so
/// are their valid ranges.
pub(super) fn differing_note(ours: &Variable, theirs: &Variable, is_converted: bool) -> Option<&'static str> {
    let mut keys = FLAG_KEYS.into_iter().chain(RANGE_KEYS.into_iter().filter(|_| !is_converted));
    keys.find(|key| ours.metadata.attributes().get(*key) != theirs.metadata.attributes().get(*key))
}

/// The units and the calendar, for a message.
pub(super) fn quoted_units(encoding: &Encoding) -> String {
    let Some(units) = encoding.units() else { return "no units".into() };
    let mut attributes = Attributes::new();
    encoding.write_attributes(&mut attributes);
    match attributes.get("calendar") {
        Some(calendar) => format!("{units:?} (calendar {})", json::print_line(calendar)),
        None => format!("{units:?}"),
    }
}

/// The least and the greatest valid value of a variable, unpacked.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct ValidRange([Option<f64>; 2]);

impl ValidRange {
    /// No limit on either side.
    pub(super) const OPEN: Self = Self([None; 2]);

    /// The arithmetic is that of the values, so that one on the very edge stays valid.
    pub(super) fn new(attributes: &Attributes, encoding: &Encoding, decoded_type: &DataType) -> Self {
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
    pub(super) fn union(self, other: Self) -> Self {
        let (Self([a, b]), Self([c, d])) = (self, other);
        Self([a.zip(c).map(|(a, c)| a.min(c)), b.zip(d).map(|(b, d)| b.max(d))])
    }

    /// Replaces the range in the attributes of an unpacked array.
    pub(super) fn write(self, attributes: &mut Attributes, data_type: &DataType) {
        let was_pair = attributes.contains_key("valid_range");
        attributes.retain(|key, _| !RANGE_KEYS.contains(&key.as_str()));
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
