//! The chunks or shards that a user asks for.

use std::fmt;

use zarr_meta::{Run, json, text};

/// How to cut one axis.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum AxisChunks {
    /// As the source does; written `keep`.
    Keep,
    /// One chunk for the whole axis; written `-1`.
    Whole,
    /// Whatever gives chunks of a good size, with the other axes as they are; written `auto`.
    Auto,
    /// One edge, repeated.
    Edge(u64),
    /// Listed edges, which make the grid rectilinear; written `31+28+31` or `10x3+5`.
    Edges(Vec<Run>),
}

/// The chunks or shards that an array is to have.
///
/// | Text | Meaning |
/// |---|---|
/// | `720,16,32` | An edge for each axis |
/// | `time=-1,lat=16` | By dimension name. −1 is the whole axis, and unnamed axes stay as they are |
/// | `time=31+28+31`, `10x3+5` | Listed edges; `10x3` is three edges of 10 |
/// | `auto`, `auto:16MiB` | Highly composite edges, for chunks of at most 2 MiB, or the size given |
/// | `time=-1,lat=auto,lon=auto` | The same, on some axes |
///
/// ```
/// use rechunk::{AxisChunks, ChunkSpec};
///
/// assert_eq!("(720, 16, 32)".parse::<ChunkSpec>()?, ChunkSpec::from([720, 16, 32]));
/// let series = ChunkSpec::named([("time", AxisChunks::Whole), ("lat", AxisChunks::Edge(16))]);
/// assert_eq!(series.to_string(), "time=-1,lat=16");
/// # Ok::<(), rechunk::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ChunkSpec(pub(super) Form);

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Form {
    /// With the most bytes in a chunk, if the user gave that.
    Auto(Option<u64>),
    Positional(Vec<AxisChunks>),
    Named(Vec<(String, AxisChunks)>),
}

impl ChunkSpec {
    /// Chunks of at most 2 MiB, or shards of at most 256 MiB, before compression.
    pub fn auto() -> Self {
        Self(Form::Auto(None))
    }

    /// Chunks or shards of at most so many bytes, before compression.
    pub fn auto_within(bytes: u64) -> Self {
        Self(Form::Auto(Some(bytes)))
    }

    /// An entry for each axis, in order.
    pub fn positional(axes: impl IntoIterator<Item = impl Into<AxisChunks>>) -> Self {
        Self(Form::Positional(axes.into_iter().map(Into::into).collect()))
    }

    /// Entries by dimension name. Other axes stay as they are.
    pub fn named(axes: impl IntoIterator<Item = (impl Into<String>, impl Into<AxisChunks>)>) -> Self {
        Self(Form::Named(axes.into_iter().map(|(name, axis)| (name.into(), axis.into())).collect()))
    }
}

impl AxisChunks {
    /// Listed edges, one for each chunk.
    pub fn from_edges(edges: &[u64]) -> Self {
        Self::Edges(edges.chunk_by(u64::eq).map(|run| Run::new(run[0], run.len() as u64)).collect())
    }
}

impl From<u64> for AxisChunks {
    fn from(edge: u64) -> Self {
        Self::Edge(edge)
    }
}

impl From<&[u64]> for ChunkSpec {
    fn from(shape: &[u64]) -> Self {
        Self::positional(shape.iter().copied())
    }
}

impl From<Vec<u64>> for ChunkSpec {
    fn from(shape: Vec<u64>) -> Self {
        Self::positional(shape)
    }
}

impl<const N: usize> From<[u64; N]> for ChunkSpec {
    fn from(shape: [u64; N]) -> Self {
        Self::positional(shape)
    }
}

impl fmt::Display for AxisChunks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Keep => f.write_str("keep"),
            Self::Whole => f.write_str("-1"),
            Self::Auto => f.write_str("auto"),
            Self::Edge(edge) => write!(f, "{edge}"),
            // A bare number would repeat.
            Self::Edges(runs) if let [Run { edge, count: 1 }] = runs[..] => write!(f, "{edge}x1"),
            Self::Edges(runs) => f.write_str(&text::edges(runs)),
        }
    }
}

impl fmt::Display for ChunkSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries: Vec<_> = match &self.0 {
            Form::Auto(None) => return f.write_str("auto"),
            Form::Auto(Some(bytes)) => return write!(f, "auto:{bytes}"),
            // Without its comma it would mean every axis.
            Form::Positional(axes) if let [axis @ (AxisChunks::Auto | AxisChunks::Keep)] = &axes[..] => {
                return write!(f, "{axis},");
            }
            Form::Positional(axes) => axes.iter().map(AxisChunks::to_string).collect(),
            Form::Named(axes) => axes.iter().map(|(name, axis)| format!("{}={axis}", quoted(name))).collect(),
        };
        match &self.0 {
            Form::Positional(_) if entries.is_empty() => f.write_str("()"),
            Form::Named(_) if entries.is_empty() => f.write_str("{}"),
            _ => f.write_str(&entries.join(",")),
        }
    }
}

/// A dimension name as the parser reads it back.
fn quoted(name: &str) -> String {
    let is_plain = name.chars().all(|letter| letter.is_alphanumeric() || "_-./".contains(letter));
    if is_plain && !name.is_empty() { name.to_owned() } else { json::Value::from(name).to_string() }
}
