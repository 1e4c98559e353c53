//! numcodecs' filters. Each works on a flattened chunk, before `bytes` (v3) or after it (v2), and gives the
//! same numbers as NumPy does.

mod bitround;
mod delta;
mod number;
mod rearrange;
mod scale;

pub(super) use bitround::bitround;
pub(super) use delta::delta;
pub(super) use rearrange::{packbits, shuffle};
pub(super) use scale::{astype, fixed_scale_offset, quantize};
