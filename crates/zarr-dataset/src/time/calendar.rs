//! The CF calendars: from a date to the number of its day, and back.

use std::fmt;
use std::str::FromStr;

use crate::error::invalid;
use crate::{Error, Result};

/// A calendar of the CF conventions.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Calendar {
    /// Julian up to 1582-10-04, and Gregorian from the next day, which is 1582-10-15. Also named `gregorian`.
    #[default]
    Standard,
    /// Gregorian at all times, as in NumPy and ISO 8601.
    ProlepticGregorian,
    /// Every fourth year is a leap year.
    Julian,
    /// Every year has 365 days. Also named `365_day`.
    NoLeap,
    /// Every year has 366 days. Also named `366_day`.
    AllLeap,
    /// Every month has 30 days.
    Day360,
    /// Gregorian dates of International Atomic Time.
    Tai,
}

/// The first name of each calendar is the one that is printed.
const NAMES: [(&str, Calendar); 10] = [
    ("standard", Calendar::Standard),
    ("gregorian", Calendar::Standard),
    ("proleptic_gregorian", Calendar::ProlepticGregorian),
    ("julian", Calendar::Julian),
    ("noleap", Calendar::NoLeap),
    ("365_day", Calendar::NoLeap),
    ("all_leap", Calendar::AllLeap),
    ("366_day", Calendar::AllLeap),
    ("360_day", Calendar::Day360),
    ("tai", Calendar::Tai),
];

/// A day of some calendar. The year before 1 is 0 here, however the calendar prints it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Date {
    pub year: i128,
    pub month: i128,
    pub day: i128,
}

impl Date {
    /// The first day of the month that is `months` after January of the year 0.
    pub(super) fn first_of_month(months: i128) -> Self {
        Self { year: months.div_euclid(12), month: months.rem_euclid(12) + 1, day: 1 }
    }

    /// The months since January of the year 0.
    pub(super) fn months(self) -> i128 {
        12 * self.year + self.month - 1
    }
}

/// The first Gregorian day of the standard calendar, and its number.
const REFORM: Date = Date { year: 1582, month: 10, day: 15 };
const REFORM_DAY: i128 = -141_427;

impl Calendar {
    /// Its name in a `calendar` attribute.
    pub fn name(self) -> &'static str {
        NAMES.iter().find(|(_, calendar)| *calendar == self).map_or("", |(name, _)| name)
    }

    /// Historians count from 1 BC straight to AD 1. CF and cftime follow them in these two calendars.
    pub(super) fn has_year_zero(self) -> bool {
        !matches!(self, Self::Standard | Self::Julian)
    }

    /// Whether it names the days of the real world, so that its day numbers are those of the others that do.
    pub(super) fn is_real(self) -> bool {
        matches!(self, Self::Standard | Self::ProlepticGregorian | Self::Julian)
    }

    /// Days since 1970-01-01; `None` if the calendar has no such date.
    pub(super) fn day_of(self, date: Date) -> Option<i128> {
        if !(1..=12).contains(&date.month) {
            return None;
        }
        let day = self.count_days(date);
        (self.date_of(day) == date).then_some(day)
    }

    /// As [`day_of`](Self::day_of), where a day past the end of its month runs on into the next.
    pub(super) fn count_days(self, date: Date) -> i128 {
        let rules = match self {
            Self::Standard if date < REFORM => Self::Julian,
            other => other,
        };
        // In years that start in March the leap day comes last, and the months' lengths follow one formula
        // (Howard Hinnant's `days_from_civil`).
        let from_march = Date::first_of_month(date.months() - 2);
        rules.first_of_march(from_march.year) + rules.days_after_march(from_march.month - 1) + date.day - 1
    }

    pub(super) fn date_of(self, day: i128) -> Date {
        let rules = match self {
            Self::Standard if day < REFORM_DAY => Self::Julian,
            other => other,
        };
        // Every calendar repeats after 400 years, so the mean length of a year is off by a year at most.
        let cycle = rules.first_of_march(400) - rules.first_of_march(0);
        let mut year = (400 * (day - rules.first_of_march(0))).div_euclid(cycle) + 1;
        while rules.first_of_march(year) > day {
            year -= 1;
        }
        let day_of_year = day - rules.first_of_march(year);
        let months = if rules == Self::Day360 { day_of_year / 30 } else { (5 * day_of_year + 2) / 153 };
        let first = Date::first_of_month(12 * year + months + 2);
        Date { day: day_of_year - rules.days_after_march(months) + 1, ..first }
    }

    /// The number of a year's 1 March. The standard calendar answers as the Gregorian one.
    fn first_of_march(self, year: i128) -> i128 {
        match self {
            Self::Standard | Self::ProlepticGregorian | Self::Tai => {
                365 * year + year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400) - 719_468
            }
            Self::Julian => 365 * year + year.div_euclid(4) - 719_470,
            Self::NoLeap => 365 * (year - 1970) + 59,
            Self::AllLeap => 366 * (year - 1970) + 60,
            Self::Day360 => 360 * (year - 1970) + 60,
        }
    }

    /// The days in the first `months` months from March on.
    fn days_after_march(self, months: i128) -> i128 {
        if self == Self::Day360 { 30 * months } else { (153 * months + 2) / 5 }
    }
}

impl fmt::Display for Calendar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Reads a `calendar` attribute, in any case.
impl FromStr for Calendar {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match NAMES.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim())) {
            Some(&(_, calendar)) => Ok(calendar),
            None => {
                let known = NAMES.map(|(name, _)| name).join(", ");
                Err(invalid!("the calendar {text:?} is not one of {known}"))
            }
        }
    }
}
