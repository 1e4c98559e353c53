//! NumPy's `datetime64`, whose units run from years to attoseconds.

use zarr_meta::TimeUnit;

use super::calendar::{Calendar, Date};
use super::instant::{Precision, format_day};
use super::{DAY, HOUR, MINUTE, SECOND};

/// The nanoseconds in a unit, and the field that it ends on. `None` unless that is a fixed whole number.
pub(super) fn fixed_length(unit: TimeUnit) -> Option<(i128, Precision)> {
    Some(match unit {
        TimeUnit::Week => (7 * DAY, Precision::Day),
        TimeUnit::Day => (DAY, Precision::Day),
        TimeUnit::Hour => (HOUR, Precision::Hour),
        TimeUnit::Minute => (MINUTE, Precision::Minute),
        TimeUnit::Second => (SECOND, Precision::Second),
        TimeUnit::Millisecond => (1_000_000, Precision::Millisecond),
        TimeUnit::Microsecond => (1000, Precision::Microsecond),
        TimeUnit::Nanosecond => (1, Precision::Nanosecond),
        _ => return None,
    })
}

/// The time `count` times `scale` units after the start of 1970, as NumPy prints it.
pub fn format_datetime64(count: i64, unit: TimeUnit, scale: u32) -> String {
    format_count(i128::from(count) * i128::from(scale), unit)
}

fn format_count(count: i128, unit: TimeUnit) -> String {
    let calendar = Calendar::ProlepticGregorian;
    let month = |months: i128| calendar.count_days(Date::first_of_month(12 * 1970 + months));
    let below_nanoseconds = |digits: usize| {
        let per_nanosecond = 10i128.pow(digits as u32);
        let whole = format_count(count.div_euclid(per_nanosecond), TimeUnit::Nanosecond);
        format!("{whole}{:0digits$}", count.rem_euclid(per_nanosecond))
    };
    // Days are split off first, as the nanoseconds of the largest counts would overflow.
    let (day, clock, precision) = match (unit, fixed_length(unit)) {
        (TimeUnit::Year, _) => (month(12 * count), 0, Precision::Year),
        (TimeUnit::Month, _) => (month(count), 0, Precision::Month),
        (TimeUnit::Week, _) => (7 * count, 0, Precision::Day),
        (_, Some((length, precision))) => {
            (count.div_euclid(DAY / length), count.rem_euclid(DAY / length) * length, precision)
        }
        (TimeUnit::Picosecond, _) => return below_nanoseconds(3),
        (TimeUnit::Femtosecond, _) => return below_nanoseconds(6),
        (TimeUnit::Attosecond, _) => return below_nanoseconds(9),
        _ => return count.to_string(),
    };
    let text = format_day(calendar, day, clock, precision);
    // NumPy counts the sign as one of a year's four places.
    match text.strip_prefix("-0") {
        Some(rest) => format!("-{rest}"),
        None => text,
    }
}
