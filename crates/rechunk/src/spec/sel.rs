//! A selection by labels, as it is typed.

use std::str::FromStr;

use super::parse::{name, split};
use crate::{Error, Result};

/// Picks along dimensions by the values of their coordinates, as xarray's `sel` does. No axis is dropped.
///
/// | Text | Meaning |
/// |---|---|
/// | `lat=35..70`, `lat=..70` | A range, with both ends included; in either order, if the axis descends |
/// | `time=2020-01`, `time=2020-01-05..2020-01-10` | A date stands for its whole period, in the axis's calendar |
/// | `level=850+500`, `lon=350..+..10` | Several labels or ranges, in this order |
/// | `step=6h..2d` | Lengths of time |
/// | `station="A+B"` | Quotes keep text together |
///
/// ```
/// let sel: rechunk::Sel = "time=2020-01,lat=35..70,level=850+500".parse()?;
/// # Ok::<(), rechunk::Error>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Sel(pub(super) Vec<(String, Vec<Term>)>);

/// One entry of a list.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Term {
    Label(String),
    Range(Option<String>, Option<String>),
}

impl std::fmt::Display for Term {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let text = match self {
            Self::Label(label) => label.clone(),
            Self::Range(from, to) => [from, to].map(|end| end.as_deref().unwrap_or_default()).join(".."),
        };
        f.write_str(&zarr_meta::text::escape(&text))
    }
}

impl FromStr for Sel {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let entries = split(text, &[',']).and_then(|entries| entries.into_iter().map(entry).collect());
        entries.map(Self).map_err(|problem| {
            Error::Invalid(format!(
                "{problem}; write it like time=2020-01-05..2020-01-10,lat=35..70,level=850+500"
            ))
        })
    }
}

fn entry(text: &str) -> Result<(String, Vec<Term>), String> {
    let [dimension, labels] = split(text, &['='])?[..] else {
        return Err(format!("{text:?} is not DIMENSION=LABELS, and a list is joined by +"));
    };
    // The plus signs of `1e+5` and of `+5` join nothing.
    let mut terms: Vec<String> = Vec::new();
    for part in split(labels, &['+'])? {
        let is_mantissa = |text: &str| {
            let digits = text.rsplit("..").next().and_then(|end| end.strip_suffix(['e', 'E']));
            digits.is_some_and(|digits| digits.parse::<f64>().is_ok())
        };
        match terms.last_mut() {
            Some(last) if last.is_empty() || is_mantissa(last) => *last += &format!("+{part}"),
            _ => terms.push(part.to_owned()),
        }
    }
    Ok((name(dimension)?, terms.iter().map(|text| term(text)).collect::<Result<_, _>>()?))
}

fn term(text: &str) -> Result<Term, String> {
    let label = |text: &str| Some(text.trim()).filter(|text| !text.is_empty()).map(name).transpose();
    let is_outside_quotes = |&(at, _): &(usize, &str)| split(&text[..at], &[]).is_ok();
    match text.match_indices("..").find(is_outside_quotes) {
        Some((at, _)) => Ok(Term::Range(label(&text[..at])?, label(&text[at + 2..])?)),
        None => label(text)?.map(Term::Label).ok_or_else(|| "a label is missing".to_owned()),
    }
}
