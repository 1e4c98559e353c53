//! `bytes`: the byte order of stored elements.

use zarr_meta::DataType;
use zarr_meta::json::Value;

use crate::Result;
use crate::settings::Settings;

/// The numbers to reverse in each element. Applying it twice changes nothing.
#[derive(Debug)]
pub(crate) enum Swap {
    /// The element is all numbers of this width.
    All(usize),
    /// The offset and width of each number in a record of `size` bytes.
    Fields { size: usize, units: Vec<(usize, usize)> },
}

impl Swap {
    /// `None` if elements are stored as they are held.
    pub(crate) fn new(settings: Settings<'_>, data_type: &DataType, size: usize) -> Result<Option<Self>> {
        // The specification requires `endian` for wide types, but zarr-python takes its absence for little.
        let choices = [("little", Some(false)), ("big", Some(true)), ("mixed", None)];
        let units = match settings.choice("endian", Some(false), &choices)? {
            Some(false) => Vec::new(),
            Some(true) => data_type.swap_units(),
            None => listed_units(settings, &data_type.swap_units()).ok_or_else(|| {
                settings.wrong("big_endian", "the [offset, width] of numbers in the record")
            })?,
        };
        let Some(&(_, width)) = units.first() else { return Ok(None) };
        let is_uniform = units.len() * width == size && units.iter().all(|unit| unit.1 == width);
        Ok(Some(if is_uniform { Self::All(width) } else { Self::Fields { size, units } }))
    }

    pub(crate) fn apply(&self, elements: &mut [u8]) {
        match self {
            Self::All(width) => swap_all(elements, *width),
            Self::Fields { size, units } => {
                for record in elements.chunks_exact_mut(*size) {
                    units.iter().for_each(|&(offset, width)| record[offset..offset + width].reverse());
                }
            }
        }
    }
}

fn listed_units(settings: Settings<'_>, known: &[(usize, usize)]) -> Option<Vec<(usize, usize)>> {
    let unit = |pair: &Value| {
        let number = |at: usize| usize::try_from(pair.get(at)?.as_u64()?).ok();
        Some((number(0)?, number(1)?)).filter(|unit| known.binary_search(unit).is_ok())
    };
    let units: Vec<_> = settings.get("big_endian")?.as_array()?.iter().map(unit).collect::<Option<_>>()?;
    units.is_sorted_by(|a, b| a < b).then_some(units)
}

/// Reverses each run of `width` bytes.
pub fn swap_all(bytes: &mut [u8], width: usize) {
    macro_rules! swap {
        ($type:ty) => {
            for number in bytes.as_chunks_mut().0 {
                *number = <$type>::from_be_bytes(*number).to_le_bytes();
            }
        };
    }
    match width {
        2 => swap!(u16),
        4 => swap!(u32),
        8 => swap!(u64),
        _ => bytes.chunks_exact_mut(width).for_each(<[u8]>::reverse),
    }
}
