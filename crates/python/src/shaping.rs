//! The keywords that shape a dataset, or that may differ between its variables.

use std::fmt::Display;

use grid_introspect::DataType;
use grid_introspect::rechunk::{Aimed, ChunkSpec, Levels, Options};
use pyo3::prelude::*;

use crate::convert::PerAxis;
use crate::error::{Failure, Result};

/// Values, each with the variables that it is for. With none, it is for all, or its text names them.
pub(crate) type ByVariable<T> = Vec<(Vec<String>, T)>;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Shaping {
    sel: Option<String>,
    transpose: Vec<String>,
    unpack: bool,
    astype: ByVariable<String>,
    keepbits: ByVariable<String>,
    chunk_size: Option<u64>,
    whole_coords: Option<bool>,
    levels: Option<String>,
    downsample: Option<String>,
    factors: Option<String>,
}

impl Shaping {
    pub(crate) fn apply(self, options: Options) -> Result<Options> {
        let bits =
            |text: &str| text.parse::<u32>().or(Err("keepbits is a number of bits from 0 up, such as 12"));
        let mut options = options.transpose(self.transpose).unpack(self.unpack);
        options = self.sel.map(|text| text.parse()).transpose()?.into_iter().fold(options, Options::sel);
        options = parsed(self.astype, str::parse::<DataType>)?.into_iter().fold(options, Options::astype);
        options = parsed(self.keepbits, bits)?.into_iter().fold(options, Options::keepbits);
        options = self
            .levels
            .map(|text| text.parse::<Levels>())
            .transpose()?
            .into_iter()
            .fold(options, Options::levels);
        options = self
            .downsample
            .map(|text| text.parse())
            .transpose()?
            .into_iter()
            .fold(options, Options::downsample);
        options =
            self.factors.map(|text| text.parse()).transpose()?.into_iter().fold(options, Options::factors);
        options = self.chunk_size.into_iter().fold(options, Options::chunk_size);
        Ok(self.whole_coords.into_iter().fold(options, Options::whole_coords))
    }
}

fn aimed<T, E: Display>(
    variables: Vec<String>,
    text: &str,
    parse: impl Fn(&str) -> Parsed<T, E>,
) -> Result<Aimed<T>> {
    if variables.is_empty() {
        return Aimed::parse(text, parse).map_err(Failure::invalid);
    }
    Ok(Aimed::at(variables, parse(text).map_err(Failure::invalid)?))
}

type Parsed<T, E> = std::result::Result<T, E>;

pub(crate) fn parsed<T, E: Display>(
    texts: ByVariable<String>,
    parse: impl Fn(&str) -> Parsed<T, E>,
) -> Result<Vec<Aimed<T>>> {
    texts.into_iter().map(|(variables, text)| aimed(variables, &text, &parse)).collect()
}

pub(crate) fn chunks(specs: ByVariable<PerAxis<String>>) -> Result<Vec<Aimed<ChunkSpec>>> {
    let one = |(variables, spec)| match spec {
        PerAxis::Text(text) => aimed(variables, &text, str::parse::<ChunkSpec>),
        spec => Ok(Aimed::at(variables, spec.chunks()?)),
    };
    specs.into_iter().map(one).collect()
}

pub(crate) fn shards(specs: ByVariable<PerAxis<String>>) -> Result<Vec<Aimed<Option<ChunkSpec>>>> {
    let one = |(variables, spec)| match spec {
        PerAxis::Text(text) => aimed(variables, &text, ChunkSpec::parse_shards),
        spec => Ok(Aimed::at(variables, Some(spec.chunks()?))),
    };
    specs.into_iter().map(one).collect()
}

/// The value for an array that is stored nowhere.
pub(crate) fn for_all<T>(values: &[Aimed<T>]) -> Result<Option<&T>> {
    if values.iter().any(|value| value.for_all().is_none()) {
        return Err(Failure::invalid("a Layout has no variables; give chunks by position"));
    }
    Ok(values.last().and_then(Aimed::for_all))
}
