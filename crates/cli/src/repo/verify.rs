//! `zgrid repo verify`

use grid_introspect::meta::text;

use super::RepoArgs;
use crate::failure::{Failure, Outcome};
use crate::output;

const EXAMPLES: &str = "\
Examples:
  zgrid repo verify forecast.repo

It reads every byte of every kept snapshot once, and decodes no chunk. `zgrid verify` decodes those of one.";

/// Check that nothing in a repository is missing or damaged
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    #[command(flatten)]
    repo: RepoArgs,
}

pub(super) fn run(args: Args) -> Outcome {
    let report = args.repo.open()?.verify()?;
    if report.problems.is_empty() {
        let (snapshots, bytes) = (text::plural(report.snapshots, "snapshot"), text::bytes(report.bytes));
        return output::print(format_args!("ok: checked {snapshots} with {bytes} of chunks"));
    }
    report.problems.iter().try_for_each(|problem| output::print(text::escape(problem)))?;
    output::print(format_args!("FAILED: {}", text::plural(report.problems.len() as u64, "problem")))?;
    Err(Failure::Negative)
}
