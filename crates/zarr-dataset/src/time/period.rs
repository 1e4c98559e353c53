//! The stretch of time that a date stands for.

use super::calendar::{Calendar, Date};
use super::instant::Time;
use super::text::{self, Length};
use crate::Result;
use crate::error::invalid;

/// All the times that a date covers, as in xarray's `sel`: `2020-01` is the whole of January.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Period {
    start: Time,
    end: Time,
}

impl Period {
    /// Reads a date that may stop after any field: `2020`, `2020-01`, `2020-01-05`, `2020-01-05T06`,
    /// `2020-01-05 06:30`, and so on to nanoseconds.
    ///
    /// # Errors
    /// If the text is no date, or the calendar lacks it.
    pub fn parse(text: &str, calendar: Calendar) -> Result<Self> {
        let written = text::read(text.trim(), calendar)?;
        if !written.rest.is_empty() {
            return Err(invalid!(
                "{text:?} is not a date, because of {:?}; write it like 2020-01-05 or 2020-01-05T06:00",
                written.rest
            ));
        }
        let start = written.time;
        let end = match written.length {
            Length::Months(months) => {
                Time::start_of(Date::first_of_month(start.date().months() + months), calendar)
            }
            Length::Nanoseconds(length) => Time { nanoseconds: start.nanoseconds + length, calendar },
        };
        Ok(Self { start, end })
    }

    /// Its first time.
    pub fn start(self) -> Time {
        self.start
    }

    /// The first time after it.
    pub fn end(self) -> Time {
        self.end
    }

    /// Whether a time of the same calendar lies in it.
    pub fn contains(self, time: Time) -> bool {
        (self.start.nanoseconds..self.end.nanoseconds).contains(&time.nanoseconds)
    }
}
