//! `zgrid repo import`

use grid_introspect::meta::text;
use grid_introspect::repo::{self, Copied, MAIN_BRANCH, Repository};

use super::commit;
use crate::arguments::SourceArgs;
use crate::failure::Outcome;

const EXAMPLES: &str = "\
Examples:
  zgrid repo import forecast.zarr forecast.repo
  zgrid repo import mask.zarr forecast.repo/static/mask -m 'Add the land mask'

Chunks are copied as they are, and the source is not changed.";

/// Copy a Zarr array or group into a repository, as one commit
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The array or group to read
    #[arg(value_name = "SOURCE")]
    from: String,

    /// A repository, which is made if need be, or a path in one
    repo: String,

    /// Replace what is there; earlier snapshots keep it
    #[arg(long)]
    overwrite: bool,

    /// The commit message
    #[arg(short, long)]
    message: Option<String>,

    #[command(flatten)]
    source: SourceArgs,

    /// The branch to commit to
    #[arg(long, value_name = "BRANCH", default_value = MAIN_BRANCH, help_heading = "Location")]
    to_ref: String,
}

pub(super) fn run(args: Args) -> Outcome {
    let (source, target) =
        (args.source.location(&args.from)?.open()?, args.source.storage.location(&args.repo, None)?);
    let (repository, path) = match target.repository()? {
        Some(found) => found,
        None => {
            let store = target.resolve()?.store;
            repo::check_apart(&**source.store(), source.path(), &*store)?;
            (Repository::open_or_create(store)?, String::new())
        }
    };
    let session = repository.writable_session(&args.to_ref)?;
    let copied = repo::import(&source, &session, &path, args.overwrite)?;
    let default = format!("Import {}", source.store().describe(source.path()));
    commit(&session, args.message, default, format!("Imported {}", summary(copied)))
}

pub(super) fn summary(copied: Copied) -> String {
    let (arrays, objects) = (text::plural(copied.arrays, "array"), text::plural(copied.objects, "object"));
    format!("{arrays}: {objects}, {}", text::bytes(copied.bytes))
}
