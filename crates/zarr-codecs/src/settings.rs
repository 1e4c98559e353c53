//! Reading a codec's configuration. A member that is null counts as missing.

use std::ops::RangeInclusive;

use zarr_meta::json::{self, Value};
use zarr_meta::{CodecSpec, DataType};

use crate::error::invalid;
use crate::{Error, Result};

#[derive(Clone, Copy)]
pub(crate) struct Settings<'a>(pub(crate) &'a CodecSpec);

impl<'a> Settings<'a> {
    pub(crate) fn get(self, member: &str) -> Option<&'a Value> {
        self.0.configuration.get(member).filter(|value| !value.is_null())
    }

    pub(crate) fn wrong(self, member: &str, expected: &str) -> Error {
        let found = self.get(member).map_or("missing".into(), |value| {
            json::print_line(value).chars().take(80).filter(|letter| !letter.is_control()).collect::<String>()
        });
        invalid!("`{member}` of the codec {:?} must be {expected}, but is {found}", self.0.name)
    }

    pub(crate) fn not_for_type(self, data_type: &DataType) -> Error {
        invalid!("the codec {:?} can't take elements of type {data_type}", self.0.name)
    }

    pub(crate) fn number(self, member: &str, default: Option<f64>) -> Result<f64> {
        self.get(member).map_or(default, Value::as_f64).ok_or_else(|| self.wrong(member, "a number"))
    }

    pub(crate) fn integer(
        self,
        member: &str,
        default: Option<i64>,
        range: RangeInclusive<i64>,
    ) -> Result<i64> {
        let whole =
            |value: &Value| value.as_i64().or(value.as_f64().filter(|x| x.fract() == 0.0).map(|x| x as i64));
        let number = self.get(member).map_or(default, whole).filter(|number| range.contains(number));
        number.ok_or_else(|| {
            self.wrong(member, &format!("an integer from {} to {}", range.start(), range.end()))
        })
    }

    pub(crate) fn flag(self, member: &str) -> Result<bool> {
        match self.get(member) {
            None => Ok(false),
            Some(value) if *value == true || *value == 1 => Ok(true),
            Some(value) if *value == false || *value == 0 => Ok(false),
            Some(_) => Err(self.wrong(member, "true or false")),
        }
    }

    /// The value that goes with the member's text, or `default` if it is missing.
    pub(crate) fn choice<T: Copy>(self, member: &str, default: T, choices: &[(&str, T)]) -> Result<T> {
        let Some(value) = self.get(member) else { return Ok(default) };
        choices.iter().find(|choice| value == choice.0).map(|choice| choice.1).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|choice| choice.0).collect();
            self.wrong(member, &format!("one of {}", names.join(", ")))
        })
    }

    pub(crate) fn integers(self, member: &str) -> Option<Vec<u64>> {
        self.get(member)?.as_array()?.iter().map(Value::as_u64).collect()
    }

    pub(crate) fn codecs(self, member: &str) -> Result<Vec<CodecSpec>> {
        Ok(CodecSpec::list_from_json(
            self.get(member).ok_or_else(|| self.wrong(member, "a list of codecs"))?,
        )?)
    }
}
