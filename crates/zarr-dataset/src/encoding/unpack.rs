//! Applying masks and packing to whole blocks, in loops that the compiler vectorises.

use std::ops::{Add, Mul};

use half::f16;
use zarr_meta::DataType;

use super::value::Storage;
use super::{Encoding, Packing};
use crate::Result;
use crate::error::invalid;

impl Encoding {
    /// The type that xarray decodes a Zarr array of this encoding to, times aside. A packed netCDF variable whose
    /// attributes are 32-bit floats decodes to `float32` instead, which JSON has no way to say.
    pub fn unpacked_type(&self) -> DataType {
        match self.storage {
            Some(_) if self.packing.is_some() => DataType::Float64,
            Some(Storage::Float(2 | 4) | Storage::Signed(1 | 2) | Storage::Unsigned(1 | 2))
                if !self.masks.is_empty() =>
            {
                DataType::Float32
            }
            Some(_) if !self.masks.is_empty() => DataType::Float64,
            Some(storage) if Some(storage) != Storage::of(&self.data_type) => {
                let kind = if matches!(storage, Storage::Unsigned(_)) { "uint" } else { "int" };
                format!("{kind}{}", 8 * storage.size()).parse().unwrap_or_else(|_| self.data_type.clone())
            }
            _ => self.data_type.clone(),
        }
    }

    /// The encoding of what [`unpack`](Self::unpack) writes as `data_type`: the same units, and NaN for missing.
    pub fn unpacked(&self, data_type: DataType) -> Self {
        self.bare(data_type)
    }

    /// Writes the values of `packed` to `out` as `float32` or `float64`, with NaN for those that are masked. The
    /// arithmetic is done in that type, so the result has xarray's very bits.
    ///
    /// # Errors
    /// If the elements are not real numbers, the packing can't be read, or `out` is of another type or length.
    pub fn unpack(&self, packed: &[u8], data_type: &DataType, out: &mut [u8]) -> Result<()> {
        if self.unread.iter().any(|(key, _)| matches!(*key, "scale_factor" | "add_offset")) {
            self.check()?;
        }
        let (Some(storage), Some(Storage::Float(size @ (4 | 8)))) = (self.storage, Storage::of(data_type))
        else {
            return Err(invalid!("{} can't be unpacked to {data_type}", self.data_type));
        };
        if packed.len() * size != out.len() * storage.size() {
            let (from, to) = (packed.len(), out.len());
            return Err(invalid!("{from} bytes of {} don't unpack to {to} of {data_type}", self.data_type));
        }
        macro_rules! unpack_from {
            ($read:expr) => {
                if size == 4 {
                    self.unpack_as(packed, out, $read, |n| n as f32, |n| n as f32, f32::to_le_bytes)
                } else {
                    self.unpack_as(packed, out, $read, |n| n as f64, |n| n, f64::to_le_bytes)
                }
            };
        }
        #[allow(clippy::unnecessary_cast, reason = "one macro serves every type")]
        match storage {
            Storage::Signed(1) => unpack_from!(i8::from_le_bytes),
            Storage::Signed(2) => unpack_from!(i16::from_le_bytes),
            Storage::Signed(4) => unpack_from!(i32::from_le_bytes),
            Storage::Signed(_) => unpack_from!(i64::from_le_bytes),
            Storage::Unsigned(1) => unpack_from!(u8::from_le_bytes),
            Storage::Unsigned(2) => unpack_from!(u16::from_le_bytes),
            Storage::Unsigned(4) => unpack_from!(u32::from_le_bytes),
            Storage::Unsigned(_) => unpack_from!(u64::from_le_bytes),
            Storage::Float(2) => unpack_from!(|item| f16::from_le_bytes(item).to_f32()),
            Storage::Float(4) => unpack_from!(f32::from_le_bytes),
            Storage::Float(_) => unpack_from!(f64::from_le_bytes),
        }
        Ok(())
    }

    fn unpack_as<Stored, Float, const FROM: usize, const TO: usize>(
        &self,
        packed: &[u8],
        out: &mut [u8],
        read: impl Fn([u8; FROM]) -> Stored,
        to_float: impl Fn(Stored) -> Float,
        constant: impl Fn(f64) -> Float,
        write: impl Fn(Float) -> [u8; TO],
    ) where
        Stored: PartialEq,
        Float: Copy + Mul<Output = Float> + Add<Output = Float>,
    {
        let (items, out) = (packed.as_chunks::<FROM>().0, out.as_chunks_mut::<TO>().0);
        // Adding -0.0 changes no float, not even the sign of a zero.
        let Packing { scale, offset } = self.packing.unwrap_or(Packing { scale: 1.0, offset: -0.0 });
        let (scale, offset, missing) = (constant(scale), constant(offset), write(constant(f64::NAN)));
        for (item, out) in items.iter().zip(out.iter_mut()) {
            *out = write(to_float(read(*item)) * scale + offset);
        }
        for mask in self.masks().filter_map(|mask| mask.try_into().ok()).map(&read) {
            for (item, out) in items.iter().zip(out.iter_mut()) {
                *out = if read(*item) == mask { missing } else { *out };
            }
        }
    }
}
