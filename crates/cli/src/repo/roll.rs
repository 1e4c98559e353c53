//! `zgrid repo roll`

use grid_introspect::Array;
use grid_introspect::dataset::{Encoding, Value};
use grid_introspect::meta::text;
use grid_introspect::repo::{self, Roll, Session};

use super::{CommitArgs, RepoArgs, commit};
use crate::arguments::{ChoiceArgs, SideArgs};
use crate::failure::{Failure, Outcome};
use crate::{dates, output};

const EXAMPLES: &str = "\
Examples:
  zgrid repo roll forecast.repo --dim time --from today.zarr
  zgrid repo roll monthly.repo --dim time --by -31 --edges 30 --from april.zarr

What leaves is gone from this snapshot on; nothing wraps around. Arrays of up to 16 MiB, such as coordinates, \
are rewritten if the amount doesn't fit their chunks. Larger ones must fit. Times from --from are converted to the \
repository's units.";

/// Drop the oldest part of every array with a dimension, and take in the newest, as one commit
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    #[command(flatten)]
    repo: RepoArgs,

    /// The name of the dimension
    #[arg(long, value_name = "NAME")]
    dim: String,

    /// Elements to move by; a negative number makes room at the end [default: minus the length of --from]
    #[arg(long, value_name = "ELEMENTS", allow_negative_numbers = true, required_unless_present = "from")]
    by: Option<i64>,

    /// A group, a file or a quoted glob of files with the new values of every array that rolls; without it, the room holds the fill value
    #[arg(long, value_name = "LOCATION")]
    from: Option<String>,

    /// The chunk edges of the room, like 30 or 30+31, if it differs from what leaves
    #[arg(long, value_name = "EDGES", value_delimiter = '+', value_parser = clap::value_parser!(u64).range(1..))]
    edges: Option<Vec<u64>>,

    #[command(flatten)]
    choices: ChoiceArgs,

    #[command(flatten)]
    commit: CommitArgs,

    #[command(flatten)]
    sides: SideArgs,
}

pub(super) fn run(args: Args) -> Outcome {
    if args.by == Some(0) {
        return Err(Failure::usage("--by 0 moves nothing; give another amount"));
    }
    let (repository, group) =
        RepoArgs { storage: args.sides.target(&args.repo.storage), ..args.repo }.open_at()?;
    let session = repository.writable_session(&args.commit.branch)?;
    let roll = Roll::new(&args.dim, args.by.unwrap_or(0)).group(&group);
    let roll = args.edges.into_iter().fold(roll, Roll::edges);
    let (report, content) = match &args.from {
        Some(from) => {
            let new = args
                .choices
                .open(args.sides.source(&args.repo.storage).location(from, None)?)?
                .into_group()?;
            let report = repo::roll_in(&session, &roll, &new)?;
            output::warn(&report.warnings);
            (report, new.store().describe(new.path()))
        }
        None => {
            let report = session.roll(&roll)?;
            output::warn(&misleading_fills(&session, report.shifted.iter().chain(&report.rewritten))?);
            (report, "the fill value".to_owned())
        }
    };
    let (shifted, rewritten) = (report.shifted.len() as u64, report.rewritten.len());
    let dates = report.dates.map(|ends| format!(" ({})", dates::span(ends))).unwrap_or_default();
    let room = format!(
        "{} {}:{}{dates} holds {content}",
        text::escape(&args.dim),
        report.vacated.start,
        report.vacated.end
    );
    let done = format!("Shifted {} and rewrote {rewritten}; {room}", text::plural(shifted, "array"));
    commit(&session, args.commit.message, format!("Roll: {room}"), done)
}

/// A warning for each array of dates or with a mask whose fill value readers take for data.
fn misleading_fills<'a>(
    session: &Session,
    paths: impl Iterator<Item = &'a String>,
) -> Result<Vec<String>, Failure> {
    let mut warnings = Vec::new();
    for path in paths {
        let metadata = Array::open(session.store(), path)?.metadata();
        let encoding = Encoding::of(&metadata);
        if let Ok(value) = encoding.decode(metadata.fill_value().as_bytes())
            && value != Value::Missing
            && (encoding.is_time() || encoding.masks().len() > 0)
        {
            warnings
                .push(format!("the room in {path:?} reads as {value}, not as missing; fill it with --from"));
        }
    }
    Ok(warnings)
}
