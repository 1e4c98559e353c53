//! An option that is meant for some variables only.

use std::fmt::Display;

/// A value of an option, and the variables that it is for: `u,v@float32`.
///
/// A variable is named by its path or by a glob, and a group stands for all that is in it. Where several values
/// are aimed at one variable, the last counts.
///
/// ```
/// use rechunk::{Aimed, Options};
///
/// let options = Options::default().keepbits(12).keepbits(Aimed::at(["u", "v"], 8));
/// ```
#[derive(Debug, Clone)]
pub struct Aimed<T> {
    /// Empty for all.
    pub(super) variables: Vec<String>,
    pub(super) value: T,
    /// What the whole text means, if its `@` can also be a part of a dimension's name.
    pub(super) literal: Option<T>,
}

impl<T> Aimed<T> {
    /// A value for these variables.
    pub fn at(variables: impl IntoIterator<Item = impl Into<String>>, value: T) -> Self {
        Self { variables: variables.into_iter().map(Into::into).collect(), value, literal: None }
    }

    /// Reads `VALUE` or `NAME,NAME@VALUE`. An `@` within quotes or braces belongs to the value.
    #[doc(hidden)]
    pub fn parse<E: Display>(text: &str, value: impl Fn(&str) -> Result<T, E>) -> Result<Self, String> {
        let head = &text[..text.find(['"', '\'', '{', '=']).unwrap_or(text.len())];
        let Some(at) = head.rfind('@') else {
            return value(text).map(Self::from).map_err(|error| error.to_string());
        };
        let variables = Vec::from_iter(text[..at].split(',').map(|name| name.trim().to_owned()));
        match (value(&text[at + 1..]), value(text).ok()) {
            (Ok(value), literal) if !variables.contains(&String::new()) => {
                Ok(Self { variables, value, literal })
            }
            (_, Some(literal)) => Ok(literal.into()),
            (Ok(_), None) => Err("a name is missing before `@`; write it like u,v@VALUE".to_owned()),
            (Err(error), None) => Err(error.to_string()),
        }
    }

    /// Its value, if it is for every variable.
    #[doc(hidden)]
    pub fn for_all(&self) -> Option<&T> {
        self.variables.is_empty().then_some(&self.value)
    }
}

/// The value for every variable.
impl<T> From<T> for Aimed<T> {
    fn from(value: T) -> Self {
        Self { variables: Vec::new(), value, literal: None }
    }
}
