//! A point in time, and how it is printed.

use std::fmt;

use super::calendar::{Calendar, Date};
use super::{DAY, HOUR, MINUTE, SECOND};

/// A point in time of some calendar, to the nanosecond. Times of one calendar sort in their order.
///
/// It prints in ISO 8601, as short as loses nothing: `2020-01-05`, `2020-01-05T06:00`, `2020-01-05T06:00:00.250`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time {
    pub(super) nanoseconds: i128,
    pub(super) calendar: Calendar,
}

/// The last field of a date that is written out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields explain themselves")]
pub enum Precision {
    Year,
    Month,
    Day,
    Hour,
    Minute,
    Second,
    Millisecond,
    Microsecond,
    Nanosecond,
}

impl Time {
    /// Its calendar.
    pub fn calendar(self) -> Calendar {
        self.calendar
    }

    /// Nanoseconds since 1970-01-01: the Gregorian one, in the calendars of the real world.
    pub fn nanoseconds(self) -> i128 {
        self.nanoseconds
    }

    /// The same time in another calendar, if it is the same day there and has the same date. So the standard
    /// and the proleptic Gregorian calendar agree from 1582-10-15 on, and `noleap` agrees with no other.
    pub fn in_calendar(self, calendar: Calendar) -> Option<Self> {
        let other = Self { calendar, ..self };
        let agrees = calendar == self.calendar
            || (calendar.is_real() && self.calendar.is_real() && other.date() == self.date());
        agrees.then_some(other)
    }

    /// The coarsest precision that loses nothing, of those that read well: a day, a minute, or finer.
    pub fn precision(self) -> Precision {
        let lengths = [
            (Precision::Day, DAY),
            (Precision::Minute, MINUTE),
            (Precision::Second, SECOND),
            (Precision::Millisecond, 1_000_000),
            (Precision::Microsecond, 1000),
        ];
        let whole = lengths.into_iter().find(|(_, length)| self.nanoseconds % length == 0);
        whole.map_or(Precision::Nanosecond, |(precision, _)| precision)
    }

    /// In ISO 8601, cut off after a field.
    pub fn format(self, precision: Precision) -> String {
        format_day(
            self.calendar,
            self.nanoseconds.div_euclid(DAY),
            self.nanoseconds.rem_euclid(DAY),
            precision,
        )
    }

    pub(super) fn date(self) -> Date {
        self.calendar.date_of(self.nanoseconds.div_euclid(DAY))
    }

    pub(super) fn start_of(date: Date, calendar: Calendar) -> Self {
        Self { nanoseconds: calendar.count_days(date) * DAY, calendar }
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.format(self.precision()))
    }
}

/// A day's number and the nanoseconds into it, in ISO 8601.
pub(super) fn format_day(calendar: Calendar, day: i128, clock: i128, precision: Precision) -> String {
    let date = calendar.date_of(day);
    let year = if date.year <= 0 && !calendar.has_year_zero() { date.year - 1 } else { date.year };
    let fields = [
        (Precision::Month, "-", 2, date.month),
        (Precision::Day, "-", 2, date.day),
        (Precision::Hour, "T", 2, clock / HOUR),
        (Precision::Minute, ":", 2, clock / MINUTE % 60),
        (Precision::Second, ":", 2, clock / SECOND % 60),
        (Precision::Millisecond, ".", 3, clock / 1_000_000 % 1000),
        (Precision::Microsecond, "", 3, clock / 1000 % 1000),
        (Precision::Nanosecond, "", 3, clock % 1000),
    ];
    let mut text = format!("{}{:04}", if year < 0 { "-" } else { "" }, year.abs());
    for (_, mark, width, value) in fields.into_iter().take_while(|field| field.0 <= precision) {
        text += &format!("{mark}{value:0width$}");
    }
    text
}
