//! The levels that are asked for, as a user gives them.

use std::fmt;
use std::str::FromStr;

use crate::source::{Downsample, MAX_BLOCK};
use crate::{Error, Result};

/// How many levels each image is to have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Levels {
    /// As many as it takes for one to fit in a chunk; written `auto`.
    Auto,
    /// So many, with level 0.
    Count(usize),
}

impl From<usize> for Levels {
    fn from(count: usize) -> Self {
        Self::Count(count)
    }
}

impl FromStr for Levels {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().parse() {
            Ok(count @ 1..) => Ok(Self::Count(count)),
            _ if text.trim().eq_ignore_ascii_case("auto") => Ok(Self::Auto),
            _ => Err(bad_count(format_args!("{text:?}"))),
        }
    }
}

fn bad_count(count: impl fmt::Display) -> Error {
    Error::Invalid(format!("{count} is no number of levels; give auto, or 1 or more, counting level 0"))
}

/// By how much each level is smaller than the one above it, by axis: `z=1,y=2,x=2`. Other axes stay as they are.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Factors(pub(super) Vec<(String, u64)>);

impl Factors {
    /// From the names of axes and their factors.
    pub fn named(factors: impl IntoIterator<Item = (impl Into<String>, u64)>) -> Self {
        Self(factors.into_iter().map(|(name, factor)| (name.into(), factor)).collect())
    }

    fn check(&self) -> Result<()> {
        for (nth, (name, factor)) in self.0.iter().enumerate() {
            if *factor == 0 {
                return Err(Error::Invalid(format!(
                    "the factor of {name:?} is 0; give 1 to leave an axis alone"
                )));
            }
            if self.0[..nth].iter().any(|(earlier, _)| earlier == name) {
                return Err(Error::Invalid(format!(
                    "the factors name the axis {name:?} twice; give it once"
                )));
            }
        }
        if self.0.iter().map(|(_, factor)| *factor).fold(1, u64::saturating_mul) > MAX_BLOCK {
            return Err(Error::Invalid(format!(
                "the factors make blocks of over {MAX_BLOCK} pixels; give smaller ones, and more levels"
            )));
        }
        Ok(())
    }
}

impl FromStr for Factors {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let entry = |entry: &str| {
            let (name, factor) = entry.rsplit_once('=')?;
            Some((name.trim().to_owned(), factor.trim().parse().ok()?))
        };
        let entries = text.split(',').filter(|entry| !entry.trim().is_empty()).map(entry);
        entries.collect::<Option<_>>().map(Self).ok_or_else(|| {
            Error::Invalid(format!(
                "{text:?} are no factors; give a whole number for each axis, as in z=1,y=2,x=2"
            ))
        })
    }
}

/// The options that build pyramids.
#[derive(Debug, Clone, Default)]
pub(crate) struct PyramidOptions {
    pub(super) levels: Option<Levels>,
    pub(super) method: Option<Downsample>,
    pub(super) factors: Option<Factors>,
}

impl PyramidOptions {
    pub(super) fn check(&self) -> Result<()> {
        match self.levels {
            None if self.method.is_some() || self.factors.is_some() => Err(Error::Invalid(
                "--downsample and --factors say how levels are built; add --levels auto, or a number".into(),
            )),
            Some(Levels::Count(0)) => Err(bad_count(0)),
            _ => self.factors.as_ref().map_or(Ok(()), Factors::check),
        }
    }
}
