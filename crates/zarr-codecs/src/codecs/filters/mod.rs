//! numcodecs' filters, and v3's. Each works on a flattened chunk, before `bytes` (v3) or after it (v2), and gives the
//! same numbers as NumPy does.

mod bitround;
mod cast_value;
mod delta;
mod elementwise;
mod number;
mod rearrange;
mod scale;
mod scale_offset;

pub(crate) use bitround::bitround;
pub(crate) use cast_value::cast_value;
pub(crate) use delta::delta;
pub(crate) use rearrange::{packbits, shuffle};
pub(crate) use scale::{astype, fixed_scale_offset, quantize};
pub(crate) use scale_offset::scale_offset;
