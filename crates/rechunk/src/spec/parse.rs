//! Reading a [`ChunkSpec`] as people type it, or paste it from Python.

use std::str::FromStr;

use zarr_meta::{Run, json, text};

use super::chunks::{AxisChunks, ChunkSpec, Form};
use crate::{Error, Result};

/// What is wrong, before the whole text is named.
type Parsed<T> = Result<T, String>;

impl FromStr for ChunkSpec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        form(text.trim()).map(Self).map_err(|problem| {
            Error::Invalid(format!(
                "{problem}; write it like 720,16,32 or time=-1,lat=16 or 31+28+31 or auto"
            ))
        })
    }
}

impl ChunkSpec {
    /// Reads shards, of which there may be `none`.
    #[doc(hidden)]
    pub fn parse_shards(text: &str) -> Result<Option<Self>> {
        (!text.trim().eq_ignore_ascii_case("none")).then(|| text.parse()).transpose()
    }
}

/// Takes the same text as one entry of a [`ChunkSpec`].
impl FromStr for AxisChunks {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        axis(text).map_err(Error::Invalid)
    }
}

fn form(text: &str) -> Parsed<Form> {
    match text.to_ascii_lowercase().as_str() {
        "" => return Err("no chunks are given".to_owned()),
        "auto" => return Ok(Form::Auto(None)),
        "keep" => return Ok(Form::Named(Vec::new())),
        lower if let Some(Ok(bytes)) = lower.strip_prefix("auto:").map(text::parse_bytes) => {
            return Ok(Form::Auto(Some(bytes)));
        }
        _ => {}
    }
    let (mut positional, mut named) = (Vec::new(), Vec::new());
    for entry in list(unwrapped(text).unwrap_or(text))? {
        match split(entry, &['=', ':'])?[..] {
            [value] => positional.push(axis(value)?),
            [key, value] => named.push((name(key)?, axis(value)?)),
            _ => return Err(format!("{entry:?} has more than one name, so a comma is missing")),
        }
    }
    match (positional.is_empty(), named.is_empty()) {
        (false, false) => Err("some entries have a name and some don't".to_owned()),
        (true, true) if text.starts_with('{') => Ok(Form::Named(named)),
        (_, true) => Ok(Form::Positional(positional)),
        (true, false) => Ok(Form::Named(named)),
    }
}

pub(super) fn name(text: &str) -> Parsed<String> {
    match text.as_bytes() {
        [] => Err("a name is missing before `=`".to_owned()),
        [b'"', .., b'"'] => json::parse(text.as_bytes())
            .ok()
            .and_then(|name| Some(name.as_str()?.to_owned()))
            .ok_or_else(|| format!("{text:?} is not a quoted name")),
        [b'\'', .., b'\''] => Ok(text[1..text.len() - 1].to_owned()),
        _ => Ok(text.to_owned()),
    }
}

fn axis(text: &str) -> Parsed<AxisChunks> {
    let lower = text.trim().trim_matches(['"', '\'']).to_ascii_lowercase();
    // Dask's form of listed edges: (31, 28, 31).
    let terms = match unwrapped(&lower) {
        Some(inside) => list(inside)?,
        None => match lower.as_str() {
            "-1" | "−1" => return Ok(AxisChunks::Whole),
            "auto" => return Ok(AxisChunks::Auto),
            "keep" | "none" => return Ok(AxisChunks::Keep),
            plain if !plain.contains(['+', 'x', '×']) => return number(plain).map(AxisChunks::Edge),
            _ => vec![lower.as_str()],
        },
    };
    let run = |term: &str| match term.split(['x', '×']).collect::<Vec<_>>()[..] {
        [edge] => Ok(Run::new(number(edge)?, 1)),
        [edge, count] => Ok(Run::new(number(edge)?, number(count)?)),
        _ => Err(format!("{term:?} is not EDGExCOUNT; commas separate the axes")),
    };
    let runs = terms.iter().flat_map(|terms| terms.split('+')).map(run).collect::<Parsed<Vec<_>>>()?;
    if runs.is_empty() { Err(format!("{text:?} lists no edges")) } else { Ok(AxisChunks::Edges(runs)) }
}

fn number(text: &str) -> Parsed<u64> {
    match text.trim() {
        "" => Err("a number is missing".to_owned()),
        text => text
            .replace('_', "")
            .parse()
            .ok()
            .filter(|&number| number > 0)
            .ok_or_else(|| format!("{text:?} is not a whole number from 1 up, nor -1 for a whole axis")),
    }
}

/// The inside of a text that one pair of brackets encloses.
fn unwrapped(text: &str) -> Option<&str> {
    let pairs = [('(', ')'), ('[', ']'), ('{', '}')];
    let inside = pairs.iter().find_map(|&(open, close)| text.strip_prefix(open)?.strip_suffix(close))?;
    // In `(1,2),(3,4)` the outer brackets are no pair.
    split(inside, &[]).is_ok().then_some(inside)
}

/// Entries between commas; one more comma may end them.
fn list(text: &str) -> Parsed<Vec<&str>> {
    let mut entries = split(text, &[','])?;
    entries.pop_if(|last| last.is_empty());
    Ok(entries)
}

/// Splits at the separators that are outside brackets and quotes, and trims the parts.
pub(super) fn split<'a>(text: &'a str, separators: &[char]) -> Parsed<Vec<&'a str>> {
    let unpaired = || "a bracket or a quote has no partner".to_owned();
    let (mut parts, mut start, mut depth, mut quote) = (Vec::new(), 0, 0usize, None);
    let mut letters = text.char_indices();
    while let Some((at, letter)) = letters.next() {
        match letter {
            '\\' if quote == Some('"') => drop(letters.next()),
            _ if quote.is_some() => quote = quote.filter(|&open| open != letter),
            '"' | '\'' => quote = Some(letter),
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth = depth.checked_sub(1).ok_or_else(unpaired)?,
            _ if depth == 0 && separators.contains(&letter) => {
                parts.push(text[start..at].trim());
                start = at + letter.len_utf8();
            }
            _ => {}
        }
    }
    parts.push(text[start..].trim());
    if depth == 0 && quote.is_none() { Ok(parts) } else { Err(unpaired()) }
}
