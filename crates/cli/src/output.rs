//! Standard output and standard error. `println!` panics on a closed pipe, so commands print through here.

use std::fmt::Display;
use std::io::{self, BufWriter, StdoutLock, Write};
use std::ops::Range;

use grid_introspect::meta::json::{self, Value};
use grid_introspect::meta::text;
use grid_introspect::{ArrayMetadata, ChunkLayout};

use crate::failure::{Failure, Outcome};

/// Prints a result, and ends its line. A closed pipe is no failure, so a verdict keeps its exit code.
pub(crate) fn print(result: impl Display) -> Outcome {
    write_line(&escaped(result))
}

/// Prints a result as JSON.
pub(crate) fn print_json(value: &Value) -> Outcome {
    // JSON itself escapes only the first 32 control codes; any other can only be within a string.
    let spelled = |letter: char| match text::escape(letter.encode_utf8(&mut [0; 4])).starts_with("\\u") {
        true => format!("\\u{:04x}", u32::from(letter)),
        false => letter.to_string(),
    };
    write_line(&json::print(&strict(value)).chars().map(spelled).collect::<String>())
}

/// Quotes the bare `NaN` and `Infinity` that Python writes, and that other JSON parsers refuse.
fn strict(value: &Value) -> Value {
    match (json::as_f64(value), value) {
        (Some(number), _) if !number.is_finite() => json::print_line(value).into(),
        (None, Value::Array(items)) => items.iter().map(strict).collect(),
        (None, Value::Object(members)) => members.iter().map(|(key, value)| (key, strict(value))).collect(),
        _ => value.clone(),
    }
}

/// A box in JSON: a start and an end for each axis.
pub(crate) fn sides(sides: &[Range<u64>]) -> Value {
    sides.iter().map(|side| Value::from([side.start, side.end])).collect()
}

/// Streams a long or binary result, which `write` must escape itself. A closed pipe ends the command.
pub(crate) fn stream(write: impl FnOnce(&mut BufWriter<StdoutLock<'static>>) -> Outcome) -> Outcome {
    let mut out = BufWriter::new(io::stdout().lock());
    write(&mut out)?;
    Ok(out.flush()?)
}

/// Prints a warning or an error on stderr.
pub(crate) fn note(message: impl Display) {
    // With stderr gone, nobody is left to tell.
    let _ = writeln!(io::stderr(), "{}", escaped(message));
}

/// Tells the user of a failure, and gives the exit code.
pub(crate) fn report(failure: Failure) -> u8 {
    if let Failure::Error(message) | Failure::Usage(message) = &failure {
        note(format_args!("error: {message}"));
    }
    match failure {
        Failure::ClosedPipe => 0,
        Failure::Error(_) | Failure::Negative => 1,
        Failure::Usage(_) => 2,
    }
}

pub(crate) fn warn(warnings: impl IntoIterator<Item = impl AsRef<str>>) {
    warnings
        .into_iter()
        .for_each(|warning| note(format_args!("warning: {}", text::escape(warning.as_ref()))));
}

fn write_line(line: &str) -> Outcome {
    match stream(|out| Ok(writeln!(out, "{line}")?)) {
        Err(Failure::ClosedPipe) => Ok(()),
        Err(Failure::Error(cause)) => Err(Failure::error(format_args!("can't write the result: {cause}"))),
        outcome => outcome,
    }
}

/// Escapes all but the line breaks. A name that could hold one needs [`text::escape`] first.
fn escaped(message: impl Display) -> String {
    message.to_string().trim_end_matches('\n').split('\n').map(text::escape).collect::<Vec<_>>().join("\n")
}

/// What the array's stored objects are called.
pub(crate) fn object_noun(layout: &ChunkLayout) -> &'static str {
    if layout.is_sharded() { "shard" } else { "chunk" }
}

/// An axis's dimension name, or else its number.
pub(crate) fn axis_name(array: &ArrayMetadata, axis: usize) -> String {
    array.dimension_names()[axis].map_or_else(|| axis.to_string(), str::to_owned)
}
