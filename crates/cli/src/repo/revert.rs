//! `zgrid repo revert`

use grid_introspect::repo::Error;

use super::{CommitArgs, RepoArgs};
use crate::failure::{Failure, Outcome};
use crate::output;

const EXAMPLES: &str = "\
Examples:
  zgrid repo revert forecast.repo

History is kept, and no chunk is copied. Later commits stand; if one touched the same chunks or documents, \
nothing changes. To go back to a snapshot and drop all since, use `zgrid repo branch --reset`.";

/// Undo one commit with a new commit
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    #[command(flatten)]
    repo: RepoArgs,

    /// The commit to undo, such as main~1 or the start of an id [default: the branch's last]
    #[arg(value_name = "COMMIT")]
    snapshot: Option<String>,

    #[command(flatten)]
    commit: CommitArgs,
}

pub(super) fn run(args: Args) -> Outcome {
    let (repository, CommitArgs { branch, message }) = (args.repo.open()?, args.commit);
    let undone = repository.resolve(args.snapshot.as_ref().unwrap_or(&branch))?;
    match repository.revert(&branch, undone, message.unwrap_or_default()) {
        Err(Error::Conflict(ref conflicts)) if let Some(first) = conflicts.first() => {
            Err(Failure::error(format_args!(
                "{undone} can't be reverted, as it conflicts with a later commit: {first}; revert that one first"
            )))
        }
        outcome => output::print(format_args!("Reverted {undone}\nCommitted {} to {branch}", outcome?)),
    }
}
