//! `zgrid repo init`

use grid_introspect::repo::Repository;

use super::RepoArgs;
use crate::failure::{Failure, Outcome};
use crate::output;

/// Make an empty repository
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  zgrid repo init series.repo\n  zgrid repo init s3://bucket/series.repo")]
pub(super) struct Args {
    #[command(flatten)]
    repo: RepoArgs,
}

pub(super) fn run(Args { repo }: Args) -> Outcome {
    if let Some((outer, _)) = repo.storage.location(&repo.location, None)?.repository()? {
        let place = outer.store().describe("");
        return Err(Failure::error(format_args!(
            "there is a repository at {place} already; choose a place outside it"
        )));
    }
    repo.storage.location(&repo.location, None)?.check_not_icechunk()?;
    let repository = Repository::create(repo.store()?)?;
    output::print(format_args!("Made a repository at {}", repository.store().describe("")))
}
