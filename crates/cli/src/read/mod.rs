//! `zgrid read`

mod labels;
mod npy;
mod spell;

use std::io::{IsTerminal, Write};

use grid_introspect::array::{self, Selection, Values};
use grid_introspect::meta::text;

use self::labels::Labels;
use crate::arguments::{ChoiceArgs, SourceArgs};
use crate::failure::{Failure, Outcome};
use crate::output;

const EXAMPLES: &str = "\
Examples:
  zgrid read maps.zarr/t2m --select 0,10:14,20:24
  zgrid read maps.zarr/t2m --select :,10,20 --dates
  zgrid read maps.zarr/t2m --select time=-1,lat=::10 --format json
  zgrid read maps.zarr/t2m --select :,10,20 --format npy > series.npy";

/// Print the values of an array
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The array, or FILE/VARIABLE
    array: String,

    /// Indices as in NumPy, such as 0:10,5 or ...,-1, or by name, such as time=0:10 [default: everything]
    #[arg(long, value_name = "SELECTION", allow_hyphen_values = true)]
    select: Option<Selection>,

    /// How to print the values
    #[arg(long, value_enum, ignore_case = true, default_value_t = Format::Text)]
    format: Format,

    /// Show the index and date of each step of time beside the text [default: only on a terminal]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    dates: Option<bool>,

    /// The most memory to use; more can save decoding a chunk again
    #[arg(long, value_name = "SIZE", value_parser = text::parse_bytes, default_value = "256MiB")]
    max_mem: u64,

    #[command(flatten)]
    choices: ChoiceArgs,

    #[command(flatten)]
    source: SourceArgs,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// A line for each row, and a blank line between planes
    Text,
    /// Nested lists; NaN, infinities and dates are strings
    Json,
    /// A file for numpy.load
    Npy,
}

pub(crate) fn run(args: Args) -> Outcome {
    if args.format == Format::Npy && std::io::stdout().is_terminal() {
        return Err(Failure::usage("npy is binary, and would garble the terminal; add > FILE.npy"));
    }
    if args.dates == Some(true) && args.format != Format::Text {
        return Err(Failure::usage("--dates goes with text only; leave it or --format out"));
    }
    let source = args.choices.apply(args.source.location(&args.array)?).open_source()?;
    let coordinates = source.coordinates();
    let (node, warnings) = source.into_node()?;
    output::warn(&warnings);
    let array = node.into_array()?;
    let (selection, data_type) = (args.select.unwrap_or_default(), array.data_type());
    let read = || array.read_raw_within(&selection, args.max_mem);
    // Most failures show in the first block, and then nothing has been printed.
    let mut blocks = read()?.peekable();
    if let Some(failure) = blocks.next_if(Result::is_err) {
        failure?;
    }
    let selected = selection.resolve(&array.metadata())?;
    let labels = match args.dates {
        Some(true) => Some(Labels::new(&array, &coordinates, &selected)?.ok_or_else(|| {
            let place = array.store().describe(array.path());
            Failure::error(format!("no axis of {place} has a coordinate with dates; leave --dates out"))
        })?),
        // Nobody asked for these, so a coordinate that can't be read mustn't hide the values.
        None if args.format == Format::Text && std::io::stdout().is_terminal() => {
            Labels::new(&array, &coordinates, &selected).unwrap_or_default()
        }
        _ => None,
    };
    let shape = selected.shape();
    output::stream(|out| match args.format {
        Format::Npy => npy::write(&shape, &data_type, blocks, || Ok(read()?), out),
        Format::Text | Format::Json => print(&shape, args.format, labels.as_ref(), blocks, out),
    })
}

fn print(
    shape: &[u64],
    format: Format,
    labels: Option<&Labels>,
    blocks: impl Iterator<Item = array::Result<Values>>,
    out: &mut impl Write,
) -> Outcome {
    let (rank, is_json) = (shape.len(), format == Format::Json);
    if shape.contains(&0) {
        return Ok(out.write_all(if is_json { b"[]\n" } else { b"" })?);
    }
    // What follows an element that ends so many axes.
    let separators: Vec<String> = (0..=rank)
        .map(|ended| match (is_json, ended) {
            (true, _) if ended == rank => "]".repeat(rank) + "\n",
            (true, 0) => ", ".into(),
            (true, _) => format!("{},\n{}{}", "]".repeat(ended), " ".repeat(rank - ended), "[".repeat(ended)),
            (false, 0) if rank > 1 => " ".into(),
            (false, 2..) if ended < rank => "\n\n".into(),
            (false, _) => "\n".into(),
        })
        .collect();
    let (mut at, mut line) = (vec![0; rank], "[".repeat(if is_json { rank } else { 0 }));
    for block in blocks {
        let block = block?;
        for item in block.iter() {
            // A string may be of any length, and an escape has six letters.
            if line.try_reserve(item.len().saturating_mul(6)).is_err() {
                let size = text::bytes(item.len() as u64);
                return Err(Failure::error(format!("a value of {size} is too long to print; select others")));
            }
            if let Some(labels) = labels {
                labels.write_before(&at, &mut line);
            }
            spell::element(item, block.data_type(), is_json, &mut line)?;
            let ended =
                at.iter().zip(shape).rev().take_while(|(index, length)| **index + 1 == **length).count();
            if let Some((next, restarted)) = at[rank.saturating_sub(ended + 1)..].split_first_mut() {
                *next += 1;
                restarted.fill(0);
            }
            line.push_str(&separators[ended]);
            out.write_all(line.as_bytes())?;
            line.clear();
        }
    }
    Ok(())
}
