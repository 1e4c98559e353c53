//! Reading a date, as people type it and as files spell it after `since`.

use super::calendar::{Calendar, Date};
use super::instant::Time;
use super::{DAY, HOUR, MINUTE, SECOND};
use crate::Result;
use crate::error::invalid;

/// How long the last field of a date lasts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Length {
    Months(i128),
    Nanoseconds(i128),
}

/// A date at the start of some text.
pub(super) struct Written<'a> {
    pub time: Time,
    pub length: Length,
    /// A time of day other than midnight was written with no colon, as in `T06` or `T0600`.
    pub has_compact_clock: bool,
    /// The text after the date.
    pub rest: &'a str,
}

/// Reads `2020`, `2020-1-5`, `20200105`, `2020-01-05T06`, `2020-01-05 6:30:00.5 -06:00` and what lies between.
pub(super) fn read(text: &str, calendar: Calendar) -> Result<Written<'_>> {
    let mut scanner = Scanner(text);
    let (mut date, mut length) = scanner
        .date()
        .ok_or_else(|| invalid!("{text:?} is not a date; write it like 2020-01-05 or 2020-01-05T06:00"))?;
    let (mut clock, mut zone) = (Clock::default(), 0);
    if length == Length::Nanoseconds(DAY) {
        if let Some(found) =
            scanner.attempt(Scanner::clock).or_else(|| scanner.attempt(Scanner::compact_clock))
        {
            length = Length::Nanoseconds(found.length);
            clock = found;
        }
        zone = scanner.attempt(Scanner::zone).unwrap_or(0);
    }
    let missing = || invalid!("the {calendar} calendar has no {text:?}");
    if date.year <= 0 && !calendar.has_year_zero() {
        if date.year == 0 {
            return Err(missing());
        }
        date.year += 1;
    }
    let day = calendar.day_of(date).ok_or_else(missing)?;
    let since_midnight = clock.nanoseconds().ok_or_else(missing)?;
    Ok(Written {
        time: Time { nanoseconds: day * DAY + since_midnight - zone, calendar },
        length,
        has_compact_clock: clock.is_compact && since_midnight != 0,
        rest: scanner.0,
    })
}

#[derive(Default)]
struct Clock {
    hour: i128,
    minute: i128,
    second: i128,
    nanosecond: i128,
    /// The nanoseconds in its last field.
    length: i128,
    is_compact: bool,
}

impl Clock {
    fn nanoseconds(&self) -> Option<i128> {
        let exists = self.hour < 24 && self.minute < 60 && self.second < 60;
        exists.then(|| self.hour * HOUR + self.minute * MINUTE + self.second * SECOND + self.nanosecond)
    }
}

/// The text that is still to be read.
struct Scanner<'a>(&'a str);

impl<'a> Scanner<'a> {
    /// Reads a part, or nothing if that fails.
    fn attempt<T>(&mut self, part: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let before = self.0;
        let found = part(self);
        if found.is_none() {
            self.0 = before;
        }
        found
    }

    fn letter(&mut self, is_wanted: impl Fn(char) -> bool) -> Option<char> {
        let letter = self.0.chars().next().filter(|&letter| is_wanted(letter))?;
        self.0 = &self.0[letter.len_utf8()..];
        Some(letter)
    }

    fn digits(&mut self) -> &'a str {
        let (digits, rest) = self.0.split_at(self.0.bytes().take_while(u8::is_ascii_digit).count());
        self.0 = rest;
        digits
    }

    /// A number of one or two digits.
    fn small_number(&mut self) -> Option<i128> {
        Some(self.digits()).filter(|digits| digits.len() <= 2)?.parse().ok()
    }

    /// A mark and then a small number, or nothing.
    fn field(&mut self, mark: char) -> Option<i128> {
        self.attempt(|scanner| {
            scanner.letter(|letter| letter == mark)?;
            scanner.small_number()
        })
    }

    fn sign(&mut self) -> Option<i128> {
        self.letter(|letter| matches!(letter, '+' | '-')).map(|sign| if sign == '-' { -1 } else { 1 })
    }

    fn date(&mut self) -> Option<(Date, Length)> {
        let sign = self.sign();
        let digits = self.digits();
        let number = i128::from(digits.parse::<i32>().ok()?);
        let year = sign.unwrap_or(1) * number;
        let Some(month) = self.field('-') else {
            return match digits.len() {
                8 if sign.is_none() => {
                    let date = Date { year: number / 10_000, month: number / 100 % 100, day: number % 100 };
                    Some((date, Length::Nanoseconds(DAY)))
                }
                ..=4 => Some((Date { year, month: 1, day: 1 }, Length::Months(12))),
                // 202001 is more likely a month than a year.
                _ => None,
            };
        };
        Some(match self.field('-') {
            Some(day) => (Date { year, month, day }, Length::Nanoseconds(DAY)),
            None => (Date { year, month, day: 1 }, Length::Months(1)),
        })
    }

    /// `6:30` or `06:30:00.5`, after any one character, as in cftime. WRF writes an underscore.
    fn clock(&mut self) -> Option<Clock> {
        self.letter(|_| true)?;
        let mut clock = Clock {
            hour: self.small_number()?,
            minute: self.field(':')?,
            length: MINUTE,
            ..Clock::default()
        };
        if let Some(second) = self.field(':') {
            (clock.second, clock.length) = (second, SECOND);
            self.fraction(&mut clock);
        }
        Some(clock)
    }

    /// `T06`, `T0630` or `T063000.5`.
    fn compact_clock(&mut self) -> Option<Clock> {
        self.letter(|letter| matches!(letter, 'T' | ' '))?;
        let digits = self.digits();
        let length = match digits.len() {
            2 => HOUR,
            4 => MINUTE,
            6 => SECOND,
            _ => return None,
        };
        let pair = |at: usize| digits.get(at..at + 2).and_then(|pair| pair.parse().ok()).unwrap_or(0);
        let mut clock = Clock {
            hour: pair(0),
            minute: pair(2),
            second: pair(4),
            nanosecond: 0,
            length,
            is_compact: true,
        };
        if length == SECOND {
            self.fraction(&mut clock);
        }
        Some(clock)
    }

    fn fraction(&mut self, clock: &mut Clock) {
        if self.letter(|letter| letter == '.').is_some() {
            for digit in self.digits().bytes().take(9) {
                clock.length /= 10;
                clock.nanosecond += i128::from(digit - b'0') * clock.length;
            }
        }
    }

    /// `Z`, `-6`, `+0530` or `-6:00`, as nanoseconds ahead of UTC. One character may come before it.
    fn zone(&mut self) -> Option<i128> {
        self.letter(|letter| !matches!(letter, 'Z' | '+' | '-') && !letter.is_ascii_digit());
        if self.letter(|letter| letter == 'Z').is_some() {
            return Some(0);
        }
        let sign = self.sign()?;
        let digits = self.digits();
        let number: i128 = digits.parse().ok()?;
        let (hours, minutes) = match digits.len() {
            1 | 2 => (number, self.field(':').unwrap_or(0)),
            3 | 4 => (number / 100, number % 100),
            _ => return None,
        };
        (hours < 24 && minutes < 60).then_some(sign * (hours * HOUR + minutes * MINUTE))
    }
}
