//! The plain values that cross the border. Anything nested crosses as JSON text.

use std::time::{Duration, SystemTime};

use grid_introspect::meta::json::{self, Value};
use grid_introspect::meta::text;
use grid_introspect::rechunk::{AxisChunks, ChunkSpec};
use grid_introspect::{Attributes, DataType, Index, Region, Selection, ZarrFormat};
use pyo3::prelude::*;

use crate::error::{Failure, Result};

/// A region, as a start and a stop for each axis.
pub(crate) type Sides = Vec<(u64, u64)>;

pub(crate) fn region(sides: Sides) -> Region {
    sides.into_iter().map(|(start, stop)| start..stop).collect()
}

pub(crate) fn sides(region: &[std::ops::Range<u64>]) -> Sides {
    region.iter().map(|side| (side.start, side.end)).collect()
}

/// What to take along one axis. A slice is a tuple, and a list stays a list.
#[derive(FromPyObject)]
pub(crate) enum Pick {
    Slice(Option<i64>, Option<i64>, i64),
    At(i64),
    List(Vec<i64>),
}

impl From<Pick> for Index {
    fn from(pick: Pick) -> Self {
        match pick {
            Pick::Slice(start, stop, step) => Self::slice(start, stop, step),
            Pick::At(index) => index.into(),
            Pick::List(indices) => indices.into(),
        }
    }
}

/// Something said of each axis: as the command takes it, in order, or by dimension name.
#[derive(FromPyObject)]
pub(crate) enum PerAxis<T> {
    Text(String),
    Named(std::collections::BTreeMap<String, T>),
    Positional(Vec<T>),
}

impl PerAxis<String> {
    pub(crate) fn chunks(self) -> Result<ChunkSpec> {
        let parse = |axis: &String| axis.parse::<AxisChunks>();
        Ok(match self {
            Self::Text(text) => text.parse()?,
            Self::Named(axes) => {
                let parsed = axes.values().map(parse).collect::<std::result::Result<Vec<_>, _>>()?;
                ChunkSpec::named(axes.into_keys().zip(parsed))
            }
            Self::Positional(axes) => {
                ChunkSpec::positional(axes.iter().map(parse).collect::<std::result::Result<Vec<_>, _>>()?)
            }
        })
    }
}

impl PerAxis<Pick> {
    pub(crate) fn selection(self) -> Result<Selection> {
        Ok(match self {
            Self::Text(text) => text.parse()?,
            Self::Named(axes) => {
                axes.into_iter().fold(Selection::all(), |all, (name, pick)| all.along(name, pick))
            }
            Self::Positional(axes) => axes.into_iter().collect(),
        })
    }
}

pub(crate) fn attributes(text: &str) -> Result<Attributes> {
    match json::parse(text.as_bytes())? {
        Value::Object(members) => Ok(members),
        _ => Err(Failure::invalid("attributes and commit metadata must be a dict")),
    }
}

/// From the `dtype` member of Zarr v2, or the name of a variable-length type.
pub(crate) fn data_type(text: &str) -> Result<DataType> {
    Ok(match json::parse(text.as_bytes())? {
        name if name == "string" || name == "bytes" => DataType::from_json(&name)?,
        member => DataType::from_v2_json(&member)?.0,
    })
}

pub(crate) fn format(number: u64) -> Result<ZarrFormat> {
    ZarrFormat::from_number(number).ok_or_else(|| Failure::invalid("zarr_format must be 2 or 3"))
}

/// From microseconds since 1970.
pub(crate) fn time(micros: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_micros(micros)
}

pub(crate) fn micros(time: SystemTime) -> i64 {
    match time.duration_since(SystemTime::UNIX_EPOCH) {
        Ok(since) => since.as_micros() as i64,
        Err(before) => -(before.duration().as_micros() as i64),
    }
}

#[pyfunction]
pub(crate) fn parse_bytes(size: &str) -> Result<u64> {
    Ok(text::parse_bytes(size)?)
}

#[pyfunction]
pub(crate) fn format_bytes(size: u128) -> String {
    text::bytes(size)
}
