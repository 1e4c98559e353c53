//! The changes that a copy can make to each element, and to the metadata that goes with them.

use zarr_meta::{ArrayMetadata, DataType, FillValue, ZarrFormat};

use super::cast::Cast;
use super::{Encoding, Packing, ValidRange};
use crate::error::invalid;
use crate::{Error, Result};

/// One change to every element of an array.
#[derive(Debug, Clone)]
pub struct Conversion {
    from: Encoding,
    kind: Kind,
}

#[derive(Debug, Clone)]
enum Kind {
    Unpack(Encoding),
    Cast(Cast),
    Round { keep: u32, dropped: u32, fill: Vec<u8> },
}

/// What the elements mean once the array is in Zarr v3, where only attributes mask.
fn encoding_of(array: &ArrayMetadata) -> Encoding {
    Encoding::of(&array.clone().into_format(ZarrFormat::V3).unwrap_or_else(|_| array.clone()))
}

impl Conversion {
    /// Applies packing and masks, as xarray does. `None` if the array has neither.
    pub fn unpack(array: &ArrayMetadata) -> Result<Option<Self>> {
        let from = encoding_of(array);
        if from.unread.iter().any(|(key, _)| matches!(*key, "scale_factor" | "add_offset")) {
            from.check()?;
        }
        if !matches!(array.data_type().kind(), 'i' | 'u' | 'f') {
            return Ok(None);
        }
        let data_type = from.unpacked_type();
        if from.packing.is_none() && from.masks.is_empty() {
            return Self::cast(array, &data_type);
        }
        Ok(Some(Self { kind: Kind::Unpack(from.unpacked(data_type)), from }))
    }

    /// Gives the stored numbers another type. `None` if they have it.
    pub fn cast(array: &ArrayMetadata, data_type: &DataType) -> Result<Option<Self>> {
        if array.data_type() == data_type {
            return Ok(None);
        }
        let from = encoding_of(array);
        Ok(Some(Self { kind: Kind::Cast(Cast::new(&from, data_type)?), from }))
    }

    /// Rounds floats to `keep` bits of mantissa, ties to even. `None` if they have no more. NaNs and masks stay as
    /// they are, and so does a value that would round to a mask. With `spares_fill`, so does the fill value.
    pub fn round(array: &ArrayMetadata, keep: u32, spares_fill: bool) -> Result<Option<Self>> {
        let precision = match (array.data_type().kind(), array.data_type().size()) {
            ('f', Some(2)) => 10,
            ('f', Some(4)) => 23,
            ('f', _) => 52,
            _ => return Err(invalid!("only floats have bits to round, and this is {}", array.data_type())),
        };
        let mut fill = array.fill_value().as_bytes().to_vec();
        if !spares_fill {
            // A NaN, which is spared in any case.
            fill.fill(0xff);
        }
        let kind = (keep < precision).then(|| Kind::Round { keep, dropped: precision - keep, fill });
        Ok(kind.map(|kind| Self { from: encoding_of(array), kind }))
    }

    fn result(&self) -> &Encoding {
        match &self.kind {
            Kind::Unpack(result) => result,
            Kind::Cast(cast) => cast.encoding(),
            Kind::Round { .. } => &self.from,
        }
    }

    /// Whether some element could be refused.
    pub fn can_fail(&self) -> bool {
        matches!(self.kind, Kind::Cast(_))
    }

    /// What an array's fill value becomes, if it fits.
    pub fn fill_for(&self, array: &ArrayMetadata) -> Option<FillValue> {
        let data_type = self.result().data_type();
        let mut fill = vec![0; data_type.size()?];
        self.apply(array.fill_value().as_bytes(), &mut fill).ok()?;
        FillValue::from_bytes(fill, data_type).ok()
    }

    /// The array that it was made for, after the change.
    pub fn metadata(&self, array: ArrayMetadata) -> zarr_meta::Result<ArrayMetadata> {
        if matches!(self.kind, Kind::Round { .. }) {
            return match self.fill_for(&array) {
                Some(fill) if fill != *array.fill_value() => array.with_fill_value(fill),
                _ => Ok(array),
            };
        }
        let (result, data_type) = (self.result(), self.result().data_type());
        let fill = self.fill_for(&array).unwrap_or_else(|| FillValue::default_for(data_type));
        let mut array = array.with_data_type(data_type.clone(), fill)?;
        let attributes = array.attributes_mut();
        let changes_numbers = self.from.packing.is_some() || attributes.contains_key("_Unsigned");
        if matches!(self.kind, Kind::Unpack(_)) && changes_numbers {
            let range = ValidRange::new(attributes, &self.from, data_type);
            if range != ValidRange::OPEN {
                range.write(attributes, data_type);
            }
        }
        let was_masked = attributes.contains_key("_FillValue") || !self.from.masks.is_empty();
        result.write_attributes(attributes);
        if !was_masked {
            attributes.shift_remove("_FillValue");
        }
        Ok(array)
    }

    /// Writes as many elements as `items` has.
    ///
    /// # Errors
    /// With the place in `items` of the first that doesn't fit.
    pub fn apply(&self, items: &[u8], out: &mut [u8]) -> Result<(), (usize, Error)> {
        match &self.kind {
            Kind::Unpack(result) => {
                self.from.unpack(items, result.data_type(), out).map_err(|error| (0, error))
            }
            Kind::Cast(cast) => cast.apply(items, out),
            Kind::Round { dropped, fill, .. } => {
                round(items, out, *dropped, fill, &self.from.masks);
                Ok(())
            }
        }
    }
}

/// All that decides the new values. Stopped jobs and copies to update are recognised by it, so it must not change.
impl std::fmt::Display for Conversion {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.kind {
            Kind::Round { keep, .. } => write!(f, "keepbits {keep}")?,
            Kind::Cast(_) => {
                write!(f, "astype {} from {}", self.result().data_type, self.from.unpacked_type())?
            }
            Kind::Unpack(_) => {
                let Packing { scale, offset } =
                    self.from.packing.unwrap_or(Packing { scale: 1.0, offset: 0.0 });
                let is_unsigned = matches!(self.from.storage, Some(super::Storage::Unsigned(_)));
                write!(
                    f,
                    "unpack {} by {scale:e} and {offset:e}",
                    if is_unsigned { "unsigned" } else { "signed" }
                )?;
            }
        }
        self.from.masks().try_for_each(|mask| write!(f, " mask {mask:02x?}"))
    }
}

/// The arithmetic of numcodecs' BitRound.
fn round(items: &[u8], out: &mut [u8], dropped: u32, fill: &[u8], masks: &[Vec<u8>]) {
    macro_rules! floats {
        ($bits:ty, $float:ty) => {{
            let read = |item: &[u8]| <$bits>::from_le_bytes(item.try_into().unwrap_or_default());
            let (items, out, fill) = (items.as_chunks().0, out.as_chunks_mut().0, read(fill));
            let (below_half, kept): ($bits, $bits) = ((1 << (dropped - 1)) - 1, <$bits>::MAX << dropped);
            for (item, out) in items.iter().zip(out.iter_mut()) {
                let bits = <$bits>::from_le_bytes(*item);
                let rounded = bits.wrapping_add((bits >> dropped & 1) + below_half) & kept;
                let stays = <$float>::from_bits(bits).is_nan() | (bits == fill);
                *out = if stays { bits } else { rounded }.to_le_bytes();
            }
            for mask in masks.iter().map(|mask| read(mask)) {
                for (item, out) in items.iter().zip(out.iter_mut()) {
                    let (bits, rounded) = (<$bits>::from_le_bytes(*item), <$bits>::from_le_bytes(*out));
                    *out = if (bits == mask) | (rounded == mask) { bits } else { rounded }.to_le_bytes();
                }
            }
        }};
    }
    match fill.len() {
        2 => floats!(u16, half::f16),
        4 => floats!(u32, f32),
        _ => floats!(u64, f64),
    }
}
