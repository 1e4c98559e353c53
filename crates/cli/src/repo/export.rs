//! `zgrid repo export`

use grid_introspect::repo::{self, MAIN_BRANCH};
use grid_introspect::{Node, icechunk};

use super::RepoArgs;
use super::import::summary;
use crate::arguments::{KindArgs, SideArgs};
use crate::failure::{Failure, Outcome};
use crate::output;

const EXAMPLES: &str = "\
Examples:
  zgrid repo export forecast.repo forecast.zarr
  zgrid repo export forecast.repo/t2m s3://bucket/t2m.zarr --ref v1
  zgrid repo export forecast.repo exported.icechunk --to icechunk";

/// Copy one snapshot, or a node of it, to a plain Zarr store or to Icechunk
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    #[command(flatten)]
    repo: RepoArgs,

    /// An empty place for the copy; it doesn't open until it is complete
    #[arg(value_name = "DST")]
    target: String,

    #[command(flatten)]
    kind: KindArgs,

    /// From Icechunk, follow virtual chunks that lead under this folder or URL; may be repeated
    #[arg(long, value_name = "URL", help_heading = "Source")]
    allow_prefix: Vec<String>,

    /// The branch, tag or snapshot to copy
    #[arg(long = "ref", value_name = "REF", default_value = MAIN_BRANCH, help_heading = "Location")]
    reference: String,

    #[command(flatten)]
    sides: SideArgs,
}

pub(super) fn run(args: Args) -> Outcome {
    let from = RepoArgs { storage: args.sides.source(&args.repo.storage), ..args.repo };
    let source = match from.in_icechunk(&args.reference, &args.allow_prefix)? {
        Some(place) => Node::open(place.store, &place.path)?,
        None => {
            let (repository, path) = from.open_at()?;
            Node::open(repository.readonly_session(args.reference.as_str())?.store(), &path)?
        }
    };
    let target = args.kind.apply(args.sides.target(&args.repo.storage).location(&args.target, None)?);
    let target = target.resolve_target()?;
    if target.session.is_some() {
        let place = target.store.describe(&target.path);
        return Err(Failure::error(format_args!(
            "{place} is in a repository; copy to it with `zgrid repo import`"
        )));
    }
    if icechunk::version_of(&*target.store).is_none() {
        return output::print(format_args!("Exported {}", summary(repo::export(&source, target.store)?)));
    }
    let copied = summary(icechunk::export(&source, &target)?);
    let message = format!("Export {} at {}", source.store().describe(source.path()), args.reference);
    let id = icechunk::commit(&*target.store, &message)?.unwrap_or_default();
    output::print(format_args!("Exported {copied}\nCommitted {id} to {MAIN_BRANCH}"))
}
