//! `zgrid repo`

mod diff;
mod export;
mod gc;
mod import;
mod init;
mod log;
mod refs;
mod revert;
mod roll;
mod shift;
mod verify;

use grid_introspect::repo::{CommitOptions, MAIN_BRANCH, Repository, Session};
use grid_introspect::{Node, Place, store};

use crate::arguments::StorageArgs;
use crate::failure::{Failure, Outcome};
use crate::output;

const EXAMPLES: &str = "\
Examples:
  zgrid repo import maps.zarr maps.repo
  zgrid repo tag maps.repo v1
  zgrid repo roll maps.repo --dim time --from today.zarr
  zgrid repo log maps.repo
  zgrid read maps.repo/t2m --ref v1 --select 0,0,:4";

/// Keep versions of a hierarchy, and move its chunks without rewriting them
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    Init(init::Args),
    Import(import::Args),
    Export(export::Args),
    Log(log::Args),
    Diff(diff::Args),
    /// List, create, reset or delete branches
    #[command(after_help = refs::BRANCH_EXAMPLES)]
    Branch(refs::BranchArgs),
    /// List, create or delete tags; a tagged snapshot never expires
    #[command(after_help = refs::TAG_EXAMPLES)]
    Tag(refs::Args),
    Shift(shift::Args),
    Roll(roll::Args),
    Revert(revert::Args),
    Gc(gc::Args),
    Verify(verify::Args),
}

pub(crate) fn run(args: Args) -> Outcome {
    match args.command {
        Command::Init(args) => init::run(args),
        Command::Import(args) => import::run(args),
        Command::Export(args) => export::run(args),
        Command::Log(args) => log::run(args),
        Command::Diff(args) => diff::run(args),
        Command::Branch(args) => refs::branch(args),
        Command::Tag(args) => refs::tag(args),
        Command::Shift(args) => shift::run(args),
        Command::Roll(args) => roll::run(args),
        Command::Revert(args) => revert::run(args),
        Command::Gc(args) => gc::run(args),
        Command::Verify(args) => verify::run(args),
    }
}

#[derive(Debug, clap::Args)]
struct RepoArgs {
    /// The repository
    #[arg(value_name = "REPO")]
    location: String,

    #[command(flatten)]
    storage: StorageArgs,
}

impl RepoArgs {
    fn store(&self) -> Outcome<std::sync::Arc<dyn store::Store>> {
        Ok(store::open(&self.location, &self.storage.options()?)?)
    }

    /// The repository, and the path that the location names in it.
    fn open_at(&self) -> Outcome<(Repository, String)> {
        match self.storage.location(&self.location, None)?.repository()? {
            Some(found) => Ok(found),
            None => match Node::open(self.store()?, "") {
                Ok(node) => Err(Failure::error(format_args!(
                    "{} is plain Zarr; copy it into a repository with `zgrid repo import`",
                    node.store().describe("")
                ))),
                Err(_) => {
                    self.storage.location(&self.location, None)?.check_not_icechunk()?;
                    // It fails, and says why.
                    Ok((Repository::open(self.store()?)?, String::new()))
                }
            },
        }
    }

    /// One snapshot, if the location is in an Icechunk repository.
    fn in_icechunk(&self, reference: &str, prefixes: &[String]) -> Outcome<Option<Place>> {
        let location = self.storage.location(&self.location, Some(reference))?;
        if location.check_not_icechunk().is_ok() {
            return Ok(None);
        }
        Ok(Some(location.with_allowed_prefixes(prefixes).resolve()?))
    }

    /// For a command that acts on the whole repository, so that a path can't seem to narrow it.
    fn open(&self) -> Outcome<Repository> {
        match self.open_at()? {
            (repository, path) if path.is_empty() => Ok(repository),
            (repository, path) => Err(Failure::error(format_args!(
                "this command takes a whole repository; name {}, without {path:?}",
                repository.store().describe("")
            ))),
        }
    }
}

#[derive(Debug, clap::Args)]
struct CommitArgs {
    /// The branch to commit to
    #[arg(long = "ref", value_name = "BRANCH", default_value = MAIN_BRANCH, help_heading = "Location")]
    branch: String,

    /// The commit message
    #[arg(short, long)]
    message: Option<String>,
}

/// Commits, over whatever others have committed meanwhile unless that conflicts, and prints the outcome.
fn commit(session: &Session, message: Option<String>, default: String, done: String) -> Outcome {
    let id = session.commit(CommitOptions::new(message.unwrap_or(default)).rebase(true))?;
    output::print(format_args!("{done}\nCommitted {id} to {}", session.branch().unwrap_or_default()))
}

/// A node's path as it is shown: from the root, and safe for a terminal.
fn shown(path: &str) -> String {
    format!("/{}", grid_introspect::meta::text::escape(path))
}
