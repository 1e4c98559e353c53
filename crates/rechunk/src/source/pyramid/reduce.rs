//! Turning each block of elements into one.
//!
//! The rows of a block are first folded into one row of sums, element by element, and then the neighbours in that
//! row are. Both loops run over slices without a branch, so the compiler vectorises them.

use std::convert::Infallible;
use std::fmt;
use std::str::FromStr;

use half::f16;
use zarr_array::driver::for_each_index;
use zarr_meta::{ArrayMetadata, DataType};

use crate::source::{Values, sized};
use crate::{Error, Result};

/// The most elements in a block. So many numbers of 16 bits add up within 32.
pub(crate) const MAX_BLOCK: u64 = 1 << 15;

/// How a block of pixels becomes one pixel of the next level. A block at the border has only the pixels that exist.
/// NaN counts only where a block has nothing else, or is picked as the nearest.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Downsample {
    /// The mean. For integers it is rounded to the nearest, and a half to the even one.
    Mean,
    /// The commonest value; of several, the least.
    Mode,
    /// The block's first pixel.
    Nearest,
    /// The greatest value.
    Max,
    /// The least value.
    Min,
}

impl fmt::Display for Downsample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Mean => "mean",
            Self::Mode => "mode",
            Self::Nearest => "nearest",
            Self::Max => "max",
            Self::Min => "min",
        })
    }
}

impl FromStr for Downsample {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let all = [Self::Mean, Self::Mode, Self::Nearest, Self::Max, Self::Min];
        all.into_iter().find(|method| method.to_string().eq_ignore_ascii_case(text.trim())).ok_or_else(|| {
            Error::Invalid(format!("{text:?} is no way to downsample; give mean, mode, nearest, max or min"))
        })
    }
}

type Kernel = fn(Downsample, &Blocks<'_>, &mut [u8]);

/// A method, for one type of element and one shape of block.
#[derive(Debug, Clone)]
pub(super) struct Reducer {
    pub(super) factors: Vec<u64>,
    pub(super) fill: Vec<u8>,
    method: Downsample,
    keeps_fill: bool,
    kernel: Kernel,
}

impl Reducer {
    pub(super) fn new(array: &ArrayMetadata, factors: Vec<u64>, method: Downsample) -> Result<Self, String> {
        let fill = array.fill_value().as_bytes().to_vec();
        let (kernel, is_plain_nan): (Kernel, bool) = match array.data_type() {
            DataType::Bool | DataType::UInt8 => (reduce::<u8>, false),
            DataType::UInt16 => (reduce::<u16>, false),
            DataType::UInt32 => (reduce::<u32>, false),
            DataType::UInt64 => (reduce::<u64>, false),
            DataType::Int8 => (reduce::<i8>, false),
            DataType::Int16 => (reduce::<i16>, false),
            DataType::Int32 => (reduce::<i32>, false),
            DataType::Int64 => (reduce::<i64>, false),
            DataType::Float16 => (reduce::<f16>, fill == f16::NAN.to_ne_bytes()),
            DataType::Float32 => (reduce::<f32>, fill == f32::NAN.to_ne_bytes()),
            DataType::Float64 => (reduce::<f64>, fill == f64::NAN.to_ne_bytes()),
            other => {
                return Err(format!("levels need integers, floats or booleans, but this array has {other}"));
            }
        };
        // The mean of equal floats may be off in its last bit, and that of NaNs is the plain NaN.
        let is_exact = method != Downsample::Mean || array.data_type().kind() != 'f';
        let keeps_fill = is_exact || is_plain_nan || fill.iter().all(|&byte| byte == 0);
        Ok(Self { factors, fill, method, keeps_fill, kernel })
    }

    /// Whether a block of fill values surely gives the fill value.
    pub(super) fn keeps_fill(&self) -> bool {
        self.keeps_fill
    }

    /// The memory that it takes beside its input and output, for a box of this shape.
    pub(super) fn working_bytes(&self, shape: &[u64]) -> u64 {
        let row = shape.last().copied().unwrap_or(1);
        row.saturating_add(self.factors.iter().product()).saturating_mul(size_of::<i128>() as u64)
    }

    /// Reduces the box of `values` that has this extent, and starts at the corner of a block.
    pub(super) fn reduce<'a>(
        &self,
        values: Values<'_>,
        extent: &[u64],
        out: &'a mut Vec<u8>,
    ) -> Result<&'a [u8]> {
        let count: u64 =
            extent.iter().zip(&self.factors).map(|(edge, &factor)| edge.div_ceil(factor)).product();
        let out = sized(out, count as usize * self.fill.len())?;
        (self.kernel)(self.method, &Blocks { values, extent, factors: &self.factors }, out);
        Ok(out)
    }
}

/// A box of at least one dimension, cut into blocks.
struct Blocks<'a> {
    values: Values<'a>,
    extent: &'a [u64],
    factors: &'a [u64],
}

impl Blocks<'_> {
    /// The elements of a row, and of a whole block along it.
    fn row(&self) -> (usize, usize) {
        let last = self.extent.len() - 1;
        (self.extent[last] as usize, self.factors[last] as usize)
    }

    /// Calls `visit` with the rows that each row of `out` stands for, and that row.
    fn for_each_row(&self, item: usize, out: &mut [u8], mut visit: impl FnMut(&[&[u8]], &mut [u8])) {
        let Self { values, extent, factors } = *self;
        let (last, (length, factor)) = (extent.len() - 1, self.row());
        let counts = Vec::from_iter((0..last).map(|axis| 0..extent[axis].div_ceil(factors[axis])));
        let mut out_rows = out.chunks_exact_mut(length.div_ceil(factor) * item);
        let (mut offsets, mut wider, mut rows) = (Vec::new(), Vec::new(), Vec::new());
        let Ok(()) = for_each_index(&counts, |block| {
            offsets.clear();
            offsets.push(0);
            for axis in 0..last {
                let first = block[axis] * factors[axis];
                let within = first..extent[axis].min(first + factors[axis]);
                wider.clear();
                for offset in &offsets {
                    wider.extend(
                        within.clone().map(|at| offset * values.shape[axis] + values.start[axis] + at),
                    );
                }
                std::mem::swap(&mut offsets, &mut wider);
            }
            rows.clear();
            for offset in &offsets {
                let first = (offset * values.shape[last] + values.start[last]) as usize;
                rows.push(&values.elements[first * item..][..length * item]);
            }
            if let Some(out) = out_rows.next() {
                visit(&rows, out);
            }
            Ok::<_, Infallible>(())
        });
    }

    /// Folds each block: `start` takes an element, `merge` joins two results, and `finish` makes the function that
    /// turns the result of so many elements into one.
    fn fold<T: Pixel, S: Copy, F: Fn(S) -> T>(
        &self,
        out: &mut [u8],
        start: impl Fn(T) -> S,
        merge: impl Fn(S, S) -> S,
        finish: impl Fn(usize) -> F,
    ) {
        let ((_, factor), mut sums) = (self.row(), Vec::new());
        self.for_each_row(size_of::<T>(), out, |rows, out| {
            sums.clear();
            sums.extend(pixels(rows[0]).map(&start));
            for row in &rows[1..] {
                for (sum, pixel) in sums.iter_mut().zip(pixels(row)) {
                    *sum = merge(*sum, start(pixel));
                }
            }
            let mut done = 0;
            // A width that the compiler knows is what lets it vectorise.
            if factor == 2 {
                let (pairs, finish) = (sums.as_chunks::<2>().0, finish(2 * rows.len()));
                for (&[left, right], out) in pairs.iter().zip(out.chunks_exact_mut(size_of::<T>())) {
                    finish(merge(left, right)).store(out);
                }
                done = pairs.len();
            }
            let rest = out[done * size_of::<T>()..].chunks_exact_mut(size_of::<T>());
            for (block, out) in sums[done * factor..].chunks(factor).zip(rest) {
                let sum = block[1..].iter().copied().fold(block[0], &merge);
                finish(block.len() * rows.len())(sum).store(out);
            }
        });
    }

    fn mode<T: Pixel>(&self, out: &mut [u8]) {
        let ((length, factor), item, mut block) = (self.row(), size_of::<T>(), Vec::<T>::new());
        self.for_each_row(item, out, |rows, out| {
            for (nth, out) in out.chunks_exact_mut(item).enumerate() {
                let bytes = nth * factor * item..length.min((nth + 1) * factor) * item;
                block.clear();
                rows.iter().for_each(|row| block.extend(pixels::<T>(&row[bytes.clone()])));
                commonest(&mut block).store(out);
            }
        });
    }

    fn nearest<T: Pixel>(&self, out: &mut [u8]) {
        let (_, factor) = self.row();
        self.for_each_row(size_of::<T>(), out, |rows, out| {
            for (pixel, out) in pixels::<T>(rows[0]).step_by(factor).zip(out.chunks_exact_mut(size_of::<T>()))
            {
                pixel.store(out);
            }
        });
    }
}

fn pixels<T: Pixel>(row: &[u8]) -> impl Iterator<Item = T> {
    row.chunks_exact(size_of::<T>()).map(T::load)
}

fn commonest<T: Pixel>(block: &mut Vec<T>) -> T {
    let first = block[0];
    // Most blocks of labels lie within one object.
    if block.iter().all(|&pixel| pixel == first) {
        return first;
    }
    block.retain(|pixel| !pixel.is_nan());
    block.sort_unstable_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
    let longest = block.chunk_by(T::eq).min_by_key(|run| std::cmp::Reverse(run.len()));
    longest.map_or(first, |run| run[0])
}

fn reduce<T: Pixel>(method: Downsample, blocks: &Blocks<'_>, out: &mut [u8]) {
    let same = |pixel: T| pixel;
    match method {
        Downsample::Mean => T::mean(blocks, out),
        Downsample::Mode => blocks.mode::<T>(out),
        Downsample::Nearest => blocks.nearest::<T>(out),
        Downsample::Max => blocks.fold(out, same, |a, b| if b > a || a.is_nan() { b } else { a }, |_| same),
        Downsample::Min => blocks.fold(out, same, |a, b| if b < a || a.is_nan() { b } else { a }, |_| same),
    }
}

trait Pixel: Copy + PartialOrd {
    fn load(bytes: &[u8]) -> Self;
    fn store(self, bytes: &mut [u8]);
    fn is_nan(self) -> bool;
    fn mean(blocks: &Blocks<'_>, out: &mut [u8]);
}

macro_rules! bytes_of_pixel {
    () => {
        #[inline]
        fn load(bytes: &[u8]) -> Self {
            let mut own = [0; size_of::<Self>()];
            own.copy_from_slice(bytes);
            Self::from_ne_bytes(own)
        }

        #[inline]
        fn store(self, bytes: &mut [u8]) {
            bytes.copy_from_slice(&self.to_ne_bytes());
        }
    };
}

macro_rules! integers {
    ($($pixel:ty => $sum:ty),*) => {$(
        impl Pixel for $pixel {
            bytes_of_pixel!();

            fn is_nan(self) -> bool {
                false
            }

            fn mean(blocks: &Blocks<'_>, out: &mut [u8]) {
                blocks.fold(out, |pixel: Self| <$sum>::from(pixel), |a, b| a + b, |count| {
                    let (is_shift, bits, count) = (count.is_power_of_two(), count.ilog2(), count as $sum);
                    move |sum: $sum| {
                        let floor = if is_shift { sum >> bits } else { sum.div_euclid(count) };
                        let rest = if is_shift { sum & (count - 1) } else { sum - floor * count };
                        (floor + <$sum>::from(2 * rest + (floor & 1) > count)) as Self
                    }
                });
            }
        }
    )*};
}

macro_rules! floats {
    ($($pixel:ty => $narrow:expr),*) => {$(
        impl Pixel for $pixel {
            bytes_of_pixel!();

            fn is_nan(self) -> bool {
                <$pixel>::is_nan(self)
            }

            fn mean(blocks: &Blocks<'_>, out: &mut [u8]) {
                let mean_in = |unit: f64, out: &mut [u8]| {
                    let scale = unit.recip();
                    let start = |pixel: Self| if pixel.is_nan() { [0.0, 0.0] } else { [f64::from(pixel) * scale, 1.0] };
                    let finish = |[sum, count]: [f64; 2]| {
                        let mean = sum / count * unit;
                        if mean.is_nan() { Self::NAN } else { $narrow(mean) }
                    };
                    blocks.fold(out, start, |a, b| [a[0] + b[0], a[1] + b[1]], |_| finish);
                };
                mean_in(1.0, out);
                // A sum of huge float64s overflows. It doesn't in a unit that is larger than any block.
                if size_of::<Self>() == 8 && pixels::<Self>(out).any(Self::is_infinite) {
                    mean_in(65536.0, out);
                }
            }
        }
    )*};
}

integers!(u8 => i32, i8 => i32, u16 => i32, i16 => i32, u32 => i64, i32 => i64, u64 => i128, i64 => i128);
floats!(f16 => f16::from_f64, f32 => (|mean: f64| mean as f32), f64 => std::convert::identity);
