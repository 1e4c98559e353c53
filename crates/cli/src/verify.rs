//! `zgrid verify`

use grid_introspect::array::verify::{Finding, Verifier};
use grid_introspect::meta::text;

use crate::arguments::{ChoiceArgs, SideArgs, SourceArgs};
use crate::failure::{Failure, Outcome};
use crate::output;

const EXAMPLES: &str = "\
Examples:
  zgrid verify maps.zarr
  zgrid verify maps.zarr s3://bucket/maps.zarr
  zgrid verify maps.zarr forecast.repo --to-ref v1

Values are compared bit for bit, whatever their chunks and codecs. Attributes are not compared.";

/// Check that every chunk decodes, or that two arrays or groups hold the same values
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// An array, a group, a file or a quoted glob of files: the source
    a: String,

    /// Another, to compare it with: the target
    b: Option<String>,

    /// The most values to hold at once for a comparison
    #[arg(long, value_name = "SIZE", value_parser = text::parse_bytes, default_value = "256MiB")]
    max_mem: u64,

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

pub(crate) fn run(args: Args) -> Outcome {
    let SourceArgs { storage, reference } = &args.source;
    let first = args.choices.open(args.sides.source(storage).location(&args.a, reference.as_deref())?)?;
    let verifier =
        Verifier::new().max_mem(args.max_mem).warnings(|warning| output::warn([&warning.to_owned()]));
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
        output::print(format_args!("ok: the same {} in {arrays}", text::plural(tally.elements, "value")))
    } else {
        let (chunks, bytes) = (text::plural(tally.chunks, "stored chunk"), text::bytes(tally.bytes));
        output::print(format_args!("ok: decoded {chunks} ({bytes}) in {arrays}"))
    }
}
