//! What Zarr arrays mean together, as xarray and the CF conventions read them. No I/O.
//!
//! - [`Dataset`] says which arrays are coordinates, bounds and grid mappings.
//! - [`Encoding`] says what a stored number means: masks, packing, `_Unsigned` and times.
//! - [`TimeUnits`], [`Time`] and [`Period`] are dates in every CF calendar.
//! - A conversion is exact, or it is an error.
//!
//! ```
//! use zarr_dataset::{Calendar, Period, TimeUnits};
//!
//! let units = TimeUnits::parse("hours since 2020-01-01", Calendar::Day360)?;
//! let time = units.time_of_integer(59 * 24 + 6)?;
//! assert_eq!(time.to_string(), "2020-02-30T06:00");
//! assert!(Period::parse("2020-02", Calendar::Day360)?.contains(time));
//! # Ok::<(), zarr_dataset::Error>(())
//! ```

#[doc(hidden)]
pub mod copy;
mod dataset;
mod encoding;
mod error;
#[doc(hidden)]
pub mod fit;
#[doc(hidden)]
pub mod ome;
mod time;

pub use dataset::{Dataset, Role};
#[doc(hidden)]
pub use encoding::{Conversion, ValidRange};
pub use encoding::{Encoding, Packing, Value};
pub use error::{Error, Result};
#[doc(hidden)]
pub use time::format_datetime64;
pub use time::{Calendar, Period, Precision, Time, TimeUnits};
