//! That a new array has the stored one's shape, and values that it can hold.

use zarr_meta::json::print_line;

use super::{Fit, Variable};
use crate::{Encoding, Error, Result, ValidRange};

/// How the elements of a new array become those of a stored one.
#[derive(Debug, Clone)]
pub struct Conversion {
    from: Encoding,
    to: Encoding,
    /// The words of a refusal, before and after the value that is its cause.
    problem: String,
    cure: String,
}

impl Conversion {
    /// Whether the elements mean the same in both arrays, and can be copied as they are.
    pub fn is_copy(&self) -> bool {
        self.from.difference(&self.to).is_none()
    }

    /// Whether the elements are dates or lengths of time.
    pub fn counts_time(&self) -> bool {
        self.to.time_units().is_some() || self.to.is_duration()
    }

    /// The stored element for a new one.
    ///
    /// # Errors
    /// If the stored array can't hold its value.
    pub fn convert(&self, item: &[u8]) -> Result<Vec<u8>> {
        let converted = self.from.decode(item).and_then(|value| self.to.encode(&value));
        converted.map_err(|cause| Error::Misfit(format!("{}: {cause}; {}", self.problem, self.cure)))
    }
}

pub(super) fn check<E: From<Error>>(fit: &Fit, old: &Variable<E>, new: &Variable<E>) -> Result<Conversion> {
    let differs = |what: &str, found: String, wanted: String| {
        format!("{} has {what} {found}, but {} needs {wanted}", new.place(), old.place())
    };
    let (names, expected) = (new.metadata.dimension_names(), old.metadata.dimension_names());
    if names.iter().any(Option::is_some) && names != expected {
        let shown = |names: &[Option<&str>]| {
            format!("{:?}", Vec::from_iter(names.iter().map(|name| name.unwrap_or("?"))))
        };
        let is_reordered = expected.iter().all(|name| names.contains(name));
        let cure = if is_reordered { "; transpose it" } else { "; rename them" };
        return Err(Error::Misfit(differs("the dimensions", shown(&names), shown(&expected)) + cure));
    }
    let lengths = expected.iter().zip(old.metadata.shape());
    let room = Vec::from_iter(
        lengths.map(|(&name, &length)| if name == Some(fit.dimension) { fit.length } else { length }),
    );
    let shape = new.metadata.shape();
    if shape != room {
        let is_length_alone = shape.len() == room.len()
            && (0..room.len()).all(|axis| shape[axis] == room[axis] || expected[axis] == Some(fit.dimension));
        let cure = match is_length_alone {
            true => "roll by its length, or give that as the new edges",
            false => "put the new data on that grid",
        };
        let problem = differs("the shape", format!("{shape:?}"), format!("{room:?}"));
        return Err(Error::Misfit(format!("{problem}; {cure}")));
    }

    let (from, to) = (new.encoding.clone(), old.encoding.clone());
    let mut cure = format!("write it with the {}'s encoding", fit.noun);
    if to.time_units().is_some() || to.is_duration() {
        cure += &format!(", or keep the {}'s times in finer units or a wider type", fit.noun);
    } else if from.packing().is_some() && to.packing().is_some() && from.packing() != to.packing() {
        cure += &format!(", or make the {} again with --unpack, and give that each time", fit.noun);
    }
    if let Err(cause) = from.check_convertible(&to) {
        let attribute =
            |side: &Variable<E>, key| side.metadata.attributes().get(key).map_or("none".into(), print_line);
        return Err(Error::Misfit(match from.check().and(to.check()) {
            Ok(()) => {
                format!("{}; {cure}", differs("units", attribute(new, "units"), attribute(old, "units")))
            }
            Err(_) => format!("{} is encoded unlike {}, and {cause}; {cure}", new.place(), old.place()),
        }));
    }
    Ok(Conversion { from, to, problem: format!("{} doesn't fit {}", new.place(), old.place()), cure })
}

/// A warning if an attribute that says what values mean differs, as the stored one will hold for the new values.
pub(super) fn check_attributes<E: From<Error>>(
    old: &Variable<E>,
    new: &Variable<E>,
    conversion: &Conversion,
) -> Option<String> {
    // A range is in stored numbers, so it must differ where they do.
    let ranges = ValidRange::KEYS.into_iter().filter(|_| conversion.is_copy());
    let (key, stored, added) =
        ["flag_values", "flag_masks", "flag_meanings"].into_iter().chain(ranges).find_map(|key| {
            let (stored, added) = (old.metadata.attributes().get(key)?, new.metadata.attributes().get(key)?);
            (stored != added).then(|| (key, print_line(stored), print_line(added)))
        })?;
    Some(format!(
        "{} has the {key} {added}, but will be read by that of {}, {stored}",
        new.place(),
        old.place()
    ))
}
