//! `hours since 2020-01-01`: from a count to a time, and back.

use std::fmt;

use zarr_meta::TimeUnit;

use super::calendar::{Calendar, Date};
use super::instant::{Precision, Time};
use super::{DAY, HOUR, MINUTE, SECOND, numpy, text};
use crate::Result;
use crate::error::invalid;

/// The spellings that cftime takes, and xarray's nanoseconds. The first of each is the one that is written.
const UNITS: [(i128, &[&str]); 7] = [
    (DAY, &["days", "day", "d"]),
    (HOUR, &["hours", "hour", "hr", "hrs", "h"]),
    (MINUTE, &["minutes", "minute", "min", "mins"]),
    (SECOND, &["seconds", "second", "sec", "secs", "s"]),
    (1_000_000, &["milliseconds", "millisecond", "millisec", "millisecs", "msec", "msecs", "ms"]),
    (1000, &["microseconds", "microsecond", "microsec", "microsecs"]),
    (1, &["nanoseconds", "nanosecond"]),
];

/// About 40 billion years, which keeps all sums and differences of times far from overflow.
const MAX_NANOSECONDS: i128 = 1 << 90;

/// A fixed length of time in which something is counted, in nanoseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Unit(i128);

impl Unit {
    pub(crate) fn named(name: &str) -> Option<Self> {
        let is_named = |names: &[&str]| names.iter().any(|known| known.eq_ignore_ascii_case(name));
        UNITS.iter().find(|(_, names)| is_named(names)).map(|&(length, _)| Self(length))
    }

    pub(crate) fn of_numpy(unit: TimeUnit, scale: u32) -> Option<Self> {
        numpy::fixed_length(unit).map(|(length, _)| Self(length * i128::from(scale.max(1))))
    }

    /// This unit and the finer ones that have a name, from coarse to fine.
    pub(crate) fn and_finer(self) -> impl Iterator<Item = (Self, &'static str)> {
        UNITS
            .iter()
            .filter(move |(length, _)| *length <= self.0)
            .map(|(length, names)| (Self(*length), names[0]))
    }

    pub(crate) fn length_of_integer(self, count: i128) -> Option<i128> {
        count.checked_mul(self.0).filter(|length| (-MAX_NANOSECONDS..MAX_NANOSECONDS).contains(length))
    }

    /// No float is a 24th of a day. So a float stands for the roundest length that it is the nearest float to.
    pub(crate) fn length_of_float(self, count: f64) -> Option<i128> {
        if !count.is_finite() {
            return None;
        }
        let whole = self.length_of_integer(count as i128)?;
        if count.fract() == 0.0 {
            return Some(whole);
        }
        let nearest = whole + (count.fract() * self.0 as f64).round() as i128;
        let rounded = [SECOND, 1_000_000, 1000].map(|step| (nearest + step / 2).div_euclid(step) * step);
        Some(rounded.into_iter().find(|&length| self.float_count(length) == count).unwrap_or(nearest))
    }

    pub(crate) fn integer_count(self, length: i128) -> Option<i128> {
        (length % self.0 == 0).then(|| length / self.0)
    }

    pub(crate) fn float_count(self, length: i128) -> f64 {
        // In lowest terms both numbers fit a float as a rule, and then the quotient is rounded only once.
        let (mut divisor, mut rest) = (self.0, length.abs());
        while rest != 0 {
            (divisor, rest) = (rest, divisor % rest);
        }
        (length / divisor) as f64 / (self.0 / divisor) as f64
    }
}

/// A length of time in the largest unit that divides it: `36 hours`.
pub(crate) fn format_duration(nanoseconds: i128) -> String {
    let (length, names) = UNITS.into_iter().find(|(length, _)| nanoseconds % length == 0).unwrap_or(UNITS[6]);
    let count = nanoseconds / length;
    format!("{count} {}", names[usize::from(count.abs() == 1)])
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Step {
    Fixed(Unit),
    /// Calendar months, which only NumPy counts in.
    Months(i128),
}

/// What the numbers of a time array count: a unit since a date, in a calendar. Two spellings of the same are equal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TimeUnits {
    step: Step,
    epoch: Time,
}

impl TimeUnits {
    /// Reads a `units` attribute, such as `hours since 1900-1-1 00:00:0.0 UTC`.
    ///
    /// # Errors
    /// If it is not of that form, counts in months or years of no fixed length, or has a time of day that
    /// readers disagree on.
    pub fn parse(units: &str, calendar: Calendar) -> Result<Self> {
        let (name, date) = split(units)
            .ok_or_else(|| invalid!("the units {units:?} are not of the form \"hours since 2020-01-01\""))?;
        let unit = match (name.to_ascii_lowercase().as_str(), calendar) {
            ("month" | "months", Calendar::Day360) => Unit(30 * DAY),
            ("common_year" | "common_years", Calendar::NoLeap) => Unit(365 * DAY),
            _ => Unit::named(name).ok_or_else(|| {
                invalid!(
                    "the units {units:?} count in {name:?}, which is no fixed length of time in the {calendar} \
                     calendar; count in days, hours, minutes or seconds"
                )
            })?,
        };
        let written =
            text::read(date, calendar).map_err(|error| invalid!("in the units {units:?}, {error}"))?;
        // cftime passes over whatever follows the part that it can read. That is harmless for `UTC` or `0:00`.
        // xarray reads `T0600`, but only in the calendars for which it doesn't call cftime.
        let is_gregorian = matches!(calendar, Calendar::Standard | Calendar::ProlepticGregorian);
        if written.rest.contains(|letter| matches!(letter, '1'..='9'))
            || (written.has_compact_clock && !is_gregorian)
        {
            return Err(invalid!(
                "readers disagree on the date in the units {units:?}; write it like 2020-01-05 06:00:00"
            ));
        }
        Ok(Self { step: Step::Fixed(unit), epoch: written.time })
    }

    /// Whether a `units` attribute is meant as a time, be it readable or not.
    pub(crate) fn is_meant(units: &str) -> bool {
        split(units).is_some()
    }

    /// Those of a `datetime64`; `None` if it counts in less than nanoseconds.
    pub(crate) fn of_numpy(unit: TimeUnit, scale: u32) -> Option<Self> {
        let step = match unit {
            TimeUnit::Year => Step::Months(12 * i128::from(scale.max(1))),
            TimeUnit::Month => Step::Months(scale.max(1).into()),
            _ => Step::Fixed(Unit::of_numpy(unit, scale)?),
        };
        Some(Self { step, epoch: Time { nanoseconds: 0, calendar: Calendar::ProlepticGregorian } })
    }

    /// The calendar.
    pub fn calendar(self) -> Calendar {
        self.epoch.calendar
    }

    /// The time that 0 stands for.
    pub fn epoch(self) -> Time {
        self.epoch
    }

    /// The time that a whole count stands for.
    ///
    /// # Errors
    /// If that is billions of years away.
    pub fn time_of_integer(self, count: i128) -> Result<Time> {
        let time = match self.step {
            Step::Fixed(unit) => unit.length_of_integer(count).map(|length| self.after(length)),
            Step::Months(months) => Unit(31 * DAY * months).length_of_integer(count).map(|_| {
                let first = Date::first_of_month(self.epoch.date().months() + count * months);
                Time::start_of(first, self.calendar())
            }),
        };
        time.ok_or_else(|| invalid!("{count} {self} is not a date"))
    }

    /// The time that a count stands for. Of the times that round to this float it is the roundest, so the float
    /// nearest to a 24th of a day is one hour.
    ///
    /// # Errors
    /// If the count is not finite, or is billions of years away.
    pub fn time_of_float(self, count: f64) -> Result<Time> {
        let length = self.unit().and_then(|unit| unit.length_of_float(count));
        length.map(|length| self.after(length)).ok_or_else(|| invalid!("{count:?} {self} is not a date"))
    }

    /// The count of a time, if it is a whole one and the calendars agree on its date.
    pub fn integer_count(self, time: Time) -> Option<i128> {
        let time = time.in_calendar(self.calendar())?;
        match self.step {
            Step::Fixed(unit) => unit.integer_count(time.nanoseconds - self.epoch.nanoseconds),
            Step::Months(months) => {
                let count = (time.date().months() - self.epoch.date().months()) / months;
                (self.time_of_integer(count) == Ok(time)).then_some(count)
            }
        }
    }

    /// The count of a time, if a float stands for just that time and the calendars agree on its date.
    pub fn float_count(self, time: Time) -> Option<f64> {
        let time = time.in_calendar(self.calendar())?;
        let count = self.unit()?.float_count(time.nanoseconds - self.epoch.nanoseconds);
        (self.time_of_float(count) == Ok(time)).then_some(count)
    }

    pub(crate) fn unit(self) -> Option<Unit> {
        match self.step {
            Step::Fixed(unit) => Some(unit),
            Step::Months(_) => None,
        }
    }

    pub(crate) fn with_unit(self, unit: Unit) -> Self {
        Self { step: Step::Fixed(unit), ..self }
    }

    fn after(self, length: i128) -> Time {
        Time { nanoseconds: self.epoch.nanoseconds + length, ..self.epoch }
    }
}

/// As a `units` attribute, without the calendar.
impl fmt::Display for TimeUnits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match (self.step, self.calendar()) {
            (Step::Months(months), _) => format!("steps of {months} months"),
            (Step::Fixed(unit), Calendar::Day360) if unit.0 == 30 * DAY => "months".into(),
            (Step::Fixed(unit), Calendar::NoLeap) if unit.0 == 365 * DAY => "common_years".into(),
            (Step::Fixed(unit), _) => match unit.and_finer().next() {
                Some((named, name)) if named == unit => name.into(),
                _ => format!("steps of {}", format_duration(unit.0)),
            },
        };
        let epoch = self.epoch.format(self.epoch.precision().max(Precision::Second));
        write!(f, "{name} since {}", epoch.replace('T', " "))
    }
}

/// The words before and after `since`.
fn split(units: &str) -> Option<(&str, &str)> {
    let (name, rest) = units.trim().split_once(char::is_whitespace)?;
    let (since, date) = rest.trim_start().split_once(char::is_whitespace)?;
    since.eq_ignore_ascii_case("since").then(|| (name, date.trim_start()))
}
