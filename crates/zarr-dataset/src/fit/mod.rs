//! The one check that new data fits a dataset, for rolls, appends and joins.
//!
//! It reads coordinates, and of data variables only the metadata. Whoever copies those passes their elements
//! through a [`Conversion`], which refuses a value that would change.

mod grid;
mod order;
mod variable;

use std::collections::BTreeSet;
use std::ops::Range;

use zarr_meta::{ArrayMetadata, Region};

pub use self::grid::first_difference;
pub use self::order::{Break, find_break};
pub use self::variable::Conversion;
use crate::{Dataset, Encoding, Error, Time};

/// A dataset whose values can be read.
pub trait Contents {
    /// A failure to read, or a refusal.
    type Error: From<Error>;

    /// Its arrays.
    fn dataset(&self) -> Dataset<'_>;

    /// An array as a message names it.
    fn describe(&self, path: &str) -> String;

    /// A box of an array.
    ///
    /// # Errors
    /// If it can't be read.
    fn read(&self, path: &str, region: Region) -> Result<Elements, Self::Error>;
}

/// Little-endian elements in C order.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Elements {
    /// Of a fixed size, one after another.
    Packed(Vec<u8>),
    /// Of any length.
    Items(Vec<Vec<u8>>),
}

impl Elements {
    fn iter<'a>(&'a self, encoding: &Encoding) -> Box<dyn Iterator<Item = &'a [u8]> + 'a> {
        match self {
            Self::Packed(bytes) => Box::new(bytes.chunks(encoding.data_type().size().unwrap_or(1))),
            Self::Items(items) => Box::new(items.iter().map(Vec::as_slice)),
        }
    }
}

/// Where new data is to go.
#[derive(Debug, Clone)]
pub struct Fit<'a> {
    /// The dimension along which it joins the stored data.
    pub dimension: &'a str,
    /// The stored steps that stay, or as many of them as should be read, next to the new ones.
    pub kept: Range<u64>,
    /// Whether the new steps go before those, and not after.
    pub is_before: bool,
    /// How many new steps there must be.
    pub length: u64,
    /// Whether the new dataset is only the arrays that the caller wants compared, and no data variables.
    pub is_partial: bool,
    /// What messages call the stored data, such as `repository`.
    pub noun: &'a str,
}

/// What a passed check found.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Fitted {
    /// For each stored array with the dimension, its path and how to store the new array of that path.
    pub arrays: Vec<(String, Conversion)>,
    /// New arrays with the dimension that have no place in the stored dataset.
    pub left_out: Vec<String>,
    /// Gaps, and whatever else is doubtful but may be meant.
    pub warnings: Vec<String>,
    /// The first and the last new date, if the dimension is one of time.
    pub dates: Option<[Time; 2]>,
}

/// One of the two datasets.
struct Side<'a, E> {
    contents: &'a dyn Contents<Error = E>,
    dataset: Dataset<'a>,
}

/// An array of one of the two datasets.
struct Variable<'a, E> {
    contents: &'a dyn Contents<Error = E>,
    path: &'a str,
    metadata: &'a ArrayMetadata,
    encoding: Encoding,
}

impl<'a, E: From<Error>> Side<'a, E> {
    fn variable(&self, path: &'a str) -> Option<Variable<'a, E>> {
        let (metadata, encoding) = (self.dataset.array(path)?, self.dataset.encoding(path)?);
        Some(Variable { contents: self.contents, path, metadata, encoding })
    }

    /// The array at a path here, and in the new dataset.
    fn pair(&self, new: &Self, path: &'a str) -> Option<(Variable<'a, E>, Variable<'a, E>)> {
        let (mut old, mut added) = (self.variable(path)?, new.variable(path)?);
        if old.encoding.is_duration() || added.encoding.is_duration() {
            old.encoding.assume_duration();
            added.encoding.assume_duration();
        }
        Some((old, added))
    }

    fn along(&self, dimension: &str) -> BTreeSet<&'a str> {
        let arrays =
            self.dataset.arrays().filter(|(_, array)| array.dimension_names().contains(&Some(dimension)));
        arrays.map(|(path, _)| path).collect()
    }
}

impl<E: From<Error>> Variable<'_, E> {
    fn place(&self) -> String {
        self.contents.describe(self.path)
    }

    fn read(&self, region: Region) -> Result<Elements, E> {
        self.contents.read(self.path, region)
    }

    fn decode(&self, item: &[u8]) -> Result<crate::Value, Error> {
        self.encoding.decode(item).map_err(|error| Error::Invalid(format!("{}: {error}", self.place())))
    }
}

impl Fit<'_> {
    /// Checks that `new` has every stored array with the dimension, in its shape and units; that it lies on the
    /// stored grid; and that its steps go on from the stored ones.
    ///
    /// # Errors
    /// [`Error::Misfit`] if it doesn't, or a failure to read.
    pub fn check<E: From<Error>>(
        &self,
        stored: &dyn Contents<Error = E>,
        new: &dyn Contents<Error = E>,
    ) -> Result<Fitted, E> {
        let stored = Side { contents: stored, dataset: stored.dataset() };
        let new = Side { contents: new, dataset: new.dataset() };
        let (mut fitted, moving) = (Fitted::default(), stored.along(self.dimension));
        fitted.left_out.extend(new.along(self.dimension).difference(&moving).map(|&path| path.to_owned()));

        let mut pairs = Vec::new();
        for path in &moving {
            let Some((old, added)) = stored.pair(&new, path) else {
                if self.is_partial {
                    continue;
                }
                let (place, dimension) = (stored.contents.describe(path), self.dimension);
                let message =
                    format!("{place} has the dimension {dimension:?} too, and the new data lacks it; add it");
                return Err(Error::Misfit(message).into());
            };
            let conversion = variable::check(self, &old, &added)?;
            fitted.warnings.extend(variable::check_attributes(&old, &added, &conversion));
            fitted.arrays.push((old.path.to_owned(), conversion.clone()));
            pairs.push((old, added, conversion));
        }

        let mut companions = BTreeSet::new();
        if self.is_partial {
            companions.extend(new.dataset.arrays().map(|(path, _)| path));
        }
        for path in &moving {
            companions.extend(stored.dataset.companions(path));
            companions.extend(new.dataset.companions(path));
        }
        for path in companions.difference(&moving) {
            if let Some((old, added)) = stored.pair(&new, path) {
                let warning = match stored.dataset.role(path) {
                    crate::Role::GridMapping => grid::check_mapping(&old, &added),
                    _ => grid::check_coordinate(&old, &added)?,
                };
                fitted.warnings.extend(warning);
            }
        }

        for (old, added, conversion) in &pairs {
            order::check(self, &stored.dataset, old, added, conversion, &mut fitted)?;
        }
        Ok(fitted)
    }
}
