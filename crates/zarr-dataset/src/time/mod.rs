//! Times as the CF conventions store them: counts of a unit since a date, in one of several calendars.
//!
//! The crates for dates know only the Gregorian calendar, so the arithmetic is here.

mod calendar;
mod instant;
mod numpy;
mod period;
mod text;
mod units;

pub use calendar::Calendar;
pub use instant::{Precision, Time};
pub use numpy::format_datetime64;
pub use period::Period;
pub use units::TimeUnits;
pub(crate) use units::{Unit, format_duration};

/// Lengths of time are counted in nanoseconds.
const SECOND: i128 = 1_000_000_000;
const MINUTE: i128 = 60 * SECOND;
const HOUR: i128 = 60 * MINUTE;
const DAY: i128 = 24 * HOUR;
