//! `zgrid verify`

use grid_introspect::array::verify::{Finding, Verifier};
use grid_introspect::meta::text;

use crate::arguments::{ChoiceArgs, SideArgs, SourceArgs};
use crate::failure::{Failure, Outcome};
use crate::output;
use crate::shape_args::ShapeArgs;

const EXAMPLES: &str = "\
Examples:
  zgrid verify maps.zarr
  zgrid verify maps.zarr s3://bucket/maps.zarr
  zgrid verify maps.zarr forecast.repo --to-ref v1
  zgrid rechunk maps.zarr rounded.zarr --keepbits 12
  zgrid verify maps.zarr rounded.zarr --keepbits 12
  zgrid verify maps.zarr rounded.zarr --rtol 1e-3

Values are compared bit for bit, whatever their chunks and codecs. Attributes are not compared. With the options \
that shaped a copy, B is compared with what they make of A.";

/// Check that every chunk decodes, or that two arrays or groups hold the same values
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// An array, a group, a file or a quoted glob of files: the source
    a: String,

    /// Another, to compare it with: the target
    b: Option<String>,

    /// The most memory to use
    #[arg(long, value_name = "SIZE", value_parser = text::parse_bytes, default_value = "256MiB")]
    max_mem: u64,

    /// Let floats differ by this share of A's value, such as 1e-3
    #[arg(long, value_name = "SHARE", requires = "b", allow_negative_numbers = true, value_parser = parse_rtol)]
    rtol: Option<f64>,

    #[command(flatten)]
    shape: ShapeArgs,

    #[command(flatten)]
    choices: ChoiceArgs,

    #[command(flatten)]
    source: SourceArgs,

    /// If B is in a repository, the branch, tag or snapshot to read [default: main]
    #[arg(long, value_name = "REF", requires = "b", help_heading = "Location")]
    to_ref: Option<String>,

    #[command(flatten)]
    sides: SideArgs,
}

fn parse_rtol(text: &str) -> Result<f64, &'static str> {
    let share = text.parse().ok().filter(|share: &f64| share.is_finite() && *share >= 0.0);
    share.ok_or("give a number from 0 up, such as 1e-3")
}

pub(crate) fn run(args: Args) -> Outcome {
    let SourceArgs { storage, reference } = &args.source;
    let (a, options) =
        (args.sides.source(storage).location(&args.a, reference.as_deref())?, args.shape.options()?);
    let first = if args.shape.changes_values() {
        let source = args.choices.apply(a).open_source()?.into_dataset()?;
        let (node, warnings) = source.into_shaped_node(&options).map_err(grid_introspect::Error::from)?;
        output::warn(&warnings);
        node
    } else {
        args.choices.open(a)?
    };
    let verifier =
        Verifier::new().max_mem(args.max_mem).warnings(|warning| output::warn([&warning.to_owned()]));
    let verifier = args.rtol.into_iter().fold(verifier, Verifier::rtol);
    let mut printed = Ok(());
    let found = |finding: Finding| {
        if printed.is_ok() {
            printed = output::print(text::escape(&finding.to_string()));
        }
    };
    let tally = match &args.b {
        Some(b) => verifier.compare(
            &first,
            &args
                .sides
                .target(storage)
                .location(b, args.to_ref.as_deref())?
                .with_allowed_prefixes(&args.choices.allow_prefix)
                .open()?,
            found,
        )?,
        None => verifier.check(&first, found)?,
    };
    printed?;
    let arrays = text::plural(tally.arrays, "array");
    if tally.findings > 0 {
        output::print(format_args!("FAILED: {}", text::plural(tally.findings, "problem")))?;
        Err(Failure::Negative)
    } else if args.b.is_some() {
        let within =
            args.rtol.map_or(String::new(), |rtol| format!(", floats within {rtol:e} of their size"));
        output::print(format_args!(
            "ok: the same {} in {arrays}{within}",
            text::plural(tally.elements, "value")
        ))
    } else {
        let (chunks, bytes) = (text::plural(tally.chunks, "stored chunk"), text::bytes(tally.bytes));
        output::print(format_args!("ok: decoded {chunks} ({bytes}) in {arrays}"))
    }
}
