//! Where netCDF-C keeps dimensions in Zarr v2: in attributes today, and in `.zarray` and `.zgroup` before, with
//! keys in upper case at first.

use crate::json::{Attributes, Value};

/// The last part of each of an array's references to a dimension, such as `/ocean/depth`.
pub(crate) fn dimension_names<'a>(
    attributes: &'a Attributes,
    extra: &'a Attributes,
) -> Option<Vec<Option<&'a str>>> {
    let array =
        ["_nczarr_array", "_NCZARR_ARRAY"].iter().find_map(|key| attributes.get(*key).or(extra.get(*key)))?;
    let references = array.get("dimension_references").or(array.get("dimrefs"))?.as_array()?;
    Some(references.iter().map(|reference| reference.as_str()?.rsplit('/').next()).collect())
}

/// The name and the length of each dimension that a group declares.
pub(crate) fn lengths_mut<'a>(
    members: impl Iterator<Item = (&'a String, &'a mut Value)>,
) -> Vec<(&'a str, &'a mut Value)> {
    let groups = members.filter(|(key, _)| key.eq_ignore_ascii_case("_nczarr_group"));
    let parts = groups.filter_map(|(_, group)| group.as_object_mut()).flatten();
    let lists = parts.filter(|(key, _)| matches!(key.as_str(), "dimensions" | "dims"));
    let dimensions = lists.filter_map(|(_, list)| list.as_object_mut()).flatten();
    // An unlimited dimension is an object.
    let length = |entry: &'a mut Value| if entry.is_object() { entry.get_mut("size") } else { Some(entry) };
    dimensions.filter_map(|(name, entry)| Some((name.as_str(), length(entry)?))).collect()
}
