//! The attributes that say how to read a variable, beyond its encoding. A join keeps one file's for all its values.

use zarr_dataset::{Encoding, ValidRange};
use zarr_meta::Attributes;
use zarr_meta::json::{self, json};
use zarr_refs::Variable;

const FLAG_KEYS: [&str; 3] = ["flag_values", "flag_masks", "flag_meanings"];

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
    let mut keys = FLAG_KEYS.into_iter().chain(ValidRange::KEYS.into_iter().filter(|_| !is_converted));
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
