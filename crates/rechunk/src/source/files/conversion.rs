//! Giving the elements of several files one meaning, where they have their own types, packing or time units.

use std::sync::Arc;

use zarr_codecs::strided::copy_box;
use zarr_dataset::{Encoding, ValidRange};
use zarr_meta::{Attributes, DataType};

use crate::source::array::{Values, sized};
use crate::{Error, Result};

/// What a variable's elements mean in one file.
#[derive(Debug)]
pub(super) struct Meaning {
    pub(super) encoding: Encoding,
    /// The type that xarray decodes it to.
    decoded_type: DataType,
    pub(super) valid_range: ValidRange,
}

impl Meaning {
    pub(super) fn new(encoding: Encoding, attributes: &Attributes, float32_attributes: &[String]) -> Self {
        let is_float32 = |name: &str| float32_attributes.iter().any(|other| other == name);
        // xarray unpacks in the precision of the attributes, unless an offset would cost 32-bit integers their digits.
        let is_single = match attributes.contains_key("add_offset") {
            true => {
                let is_wide_integer = matches!(encoding.data_type(), DataType::Int32 | DataType::UInt32);
                is_float32("scale_factor") && is_float32("add_offset") && !is_wide_integer
            }
            false => is_float32("scale_factor"),
        };
        let decoded_type = if is_single { DataType::Float32 } else { encoding.unpacked_type() };
        let valid_range = ValidRange::new(attributes, &encoding, &decoded_type);
        Self { encoding, decoded_type, valid_range }
    }

    pub(super) fn is_like(&self, other: &Self) -> bool {
        self.encoding.difference(&other.encoding).is_none()
            && self.decoded_type == other.decoded_type
            && self.valid_range == other.valid_range
    }

    fn fits_float32(&self) -> bool {
        self.decoded_type == DataType::Float32 || self.decoded_type.size().is_some_and(|size| size <= 2)
    }
}

/// The type that holds the unpacked values of all these files: integers if they all are, and else floats.
pub(super) fn common_type<'a>(mut meanings: impl Iterator<Item = &'a Meaning> + Clone) -> DataType {
    let is_integer = |meaning: &Meaning| matches!(meaning.decoded_type.kind(), 'b' | 'i' | 'u');
    if meanings.clone().all(is_integer) {
        let is_unsigned = meanings.all(|meaning| meaning.decoded_type.kind() == 'u');
        return if is_unsigned { DataType::UInt64 } else { DataType::Int64 };
    }
    if meanings.all(Meaning::fits_float32) { DataType::Float32 } else { DataType::Float64 }
}

/// From one file's elements to those of the joined array.
#[derive(Debug)]
pub(super) struct Conversion {
    pub(super) from: Arc<Meaning>,
    pub(super) to: Arc<Encoding>,
    /// The file's variable, for messages.
    pub(super) place: String,
}

impl Conversion {
    fn sizes(&self) -> (usize, usize) {
        (self.from.encoding.data_type().size().unwrap_or(1), self.to.data_type().size().unwrap_or(1))
    }

    /// The memory that it takes: the box as it was, as 32-bit floats, and converted.
    pub(super) fn bytes_per_element(&self) -> u64 {
        (self.sizes().0 + 4 + 2 * self.sizes().1) as u64
    }

    /// The converted elements of a box of `extent`, in C order.
    pub(super) fn apply<'a>(
        &self,
        values: Values<'_>,
        extent: &[u64],
        buffer: &'a mut Vec<u8>,
    ) -> Result<&'a [u8]> {
        let (count, (from_size, to_size)) = (extent.iter().product::<u64>() as usize, self.sizes());
        let (out, rest) = sized(buffer, count * (to_size + from_size + 4))?.split_at_mut(count * to_size);
        let (stored, singles) = rest.split_at_mut(count * from_size);
        let stored = if values.shape == extent {
            values.elements
        } else {
            // The padding around the box may hold anything, and need not convert.
            copy_box(
                values.elements,
                values.shape,
                values.start,
                stored,
                extent,
                &vec![0; extent.len()],
                extent,
                from_size,
            );
            stored
        };

        let (from, to_type) = (&self.from.encoding, self.to.data_type());
        let is_exact = to_type.kind() != 'f' || self.to.is_time() || self.to.is_duration();
        let outcome = if is_exact {
            from.convert(stored, &self.to).map(|converted| out.copy_from_slice(&converted))
        } else if *to_type == DataType::Float64 && self.from.decoded_type == DataType::Float32 {
            from.unpack(stored, &DataType::Float32, singles).map(|()| {
                for (single, double) in singles.as_chunks().0.iter().zip(out.as_chunks_mut().0) {
                    *double = f64::from(f32::from_le_bytes(*single)).to_le_bytes();
                }
            })
        } else {
            from.unpack(stored, to_type, out)
        };
        outcome.map_err(|cause| {
            Error::Invalid(format!("{}: {cause}; leave it out with --drop-vars", self.place))
        })?;
        Ok(out)
    }
}
