//! The levels that are asked for, as a user gives them.

use std::fmt;
use std::str::FromStr;

use super::options::Options;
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

impl Options {
    /// Builds the levels of each OME-Zarr image from its finest, in place of those that it has. An array with named
    /// axes becomes an image.
    ///
    /// ```
    /// use std::sync::Arc;
    ///
    /// use rechunk::{Downsample, Job, Options};
    /// use zarr_array::{Array, DataType, Node, store::MemoryStore};
    ///
    /// let builder = Array::builder([2, 3], DataType::UInt8).dimension_names(["y", "x"]);
    /// let plane = builder.create(Arc::new(MemoryStore::new()), "")?;
    /// plane.write::<u8>(.., &[1, 5, 2, 4, 3, 6])?;
    ///
    /// let image = Arc::new(MemoryStore::new());
    /// let options = Options::default().levels(2).downsample(Downsample::Max);
    /// Job::new(&Node::Array(plane), image.clone(), "", options)?.run()?;
    /// assert_eq!(Array::open(image, "1")?.read::<u8>(..)?, [5, 6]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn levels(mut self, levels: impl Into<Levels>) -> Self {
        self.pyramid.levels = Some(levels.into());
        self
    }

    /// How [`levels`](Self::levels) are computed; by default with the mean. Labels take the mode, unless this is
    /// [`Nearest`](Downsample::Nearest) or the source is the labels themselves.
    pub fn downsample(mut self, method: Downsample) -> Self {
        self.pyramid.method = Some(method);
        self
    }

    /// The factors between [`levels`](Self::levels). By default axes of space are halved, and a coarser one waits
    /// until the others have caught up.
    pub fn factors(mut self, factors: Factors) -> Self {
        self.pyramid.factors = Some(factors);
        self
    }
}
