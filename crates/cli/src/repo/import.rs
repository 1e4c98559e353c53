//! `zgrid repo import`

use std::sync::Arc;

use grid_introspect::meta::text;
use grid_introspect::rechunk::{ChunkSpec, IfExists, Job, Options};
use grid_introspect::repo::{self, CopyReport, MAIN_BRANCH, Repository};
use grid_introspect::store::Store;
use grid_introspect::{Location, Node, Source, icechunk};

use super::commit;
use crate::arguments::{ChoiceArgs, SideArgs, SourceArgs};
use crate::failure::{Failure, Outcome};

const EXAMPLES: &str = "\
Examples:
  zgrid repo import maps.zarr maps.repo
  zgrid repo import mask.zarr forecast.repo/static/mask -m 'Add the land mask'
  zgrid repo import forecast.icechunk s3://bucket/forecast.repo

Zarr's chunks are copied as they are, files get the layout that `zgrid rechunk` gives by default, and the source is not changed. An Icechunk repository comes with all its \
branches, tags and history, and needs a new repository; with --ref, --vars or a path in it, one snapshot is copied.";

/// Copy a Zarr array or group, netCDF or HDF5 files, or an Icechunk repository into a repository
#[derive(Debug, clap::Args)]
#[command(override_usage = "zgrid repo import [OPTIONS] <SOURCE>... <REPO>", after_help = EXAMPLES)]
pub(super) struct Args {
    /// An array, a group, an Icechunk repository, or netCDF, HDF5 or kerchunk files; and then a repository, which is
    /// made if need be, or a path in one
    #[arg(value_name = "SOURCE... REPO", required = true)]
    locations: Vec<String>,

    /// Replace what is there; earlier snapshots keep it
    #[arg(long)]
    overwrite: bool,

    /// The commit message
    #[arg(short, long)]
    message: Option<String>,

    #[command(flatten)]
    choices: ChoiceArgs,

    #[command(flatten)]
    source: SourceArgs,

    /// The branch to commit to
    #[arg(long, value_name = "BRANCH", default_value = MAIN_BRANCH, help_heading = "Location")]
    to_ref: String,

    #[command(flatten)]
    sides: SideArgs,
}

impl Args {
    fn repo(&self) -> Outcome<Location> {
        self.sides.target(&self.source.storage).location(&self.locations[self.locations.len() - 1], None)
    }

    /// The repository and the path in it. A new one is made only once the sources have been found.
    fn target(&self, sources: &[(Arc<dyn Store>, String)]) -> Outcome<(Repository, String)> {
        let target = self.repo()?;
        if let Some(found) = target.repository()? {
            return Ok(found);
        }
        target.check_not_icechunk()?;
        let store = target.resolve()?.store;
        sources.iter().try_for_each(|(source, path)| repo::check_apart(&**source, path, &*store))?;
        Ok((Repository::open_or_create(store)?, String::new()))
    }
}

pub(super) fn run(args: Args) -> Outcome {
    let [first, more @ .., _] = &args.locations[..] else {
        return Err(Failure::usage("the repository is missing; write zgrid repo import SOURCE REPO"));
    };
    let storage = args.sides.source(&args.source.storage);
    let location =
        args.choices.apply(storage.location(first, args.source.reference.as_deref())?.with_files(more));
    args.repo()?.check_target_of(&location)?;
    let source = location.open_source();
    // A whole Icechunk repository comes with its history, even if its newest snapshot holds nothing.
    let is_whole = more.is_empty() && location.reference().is_none() && !args.choices.is_choosing();
    let is_plain = |source: &Source| source.whole_node().is_none_or(|node| !node.store().is_versioned());
    if is_whole
        && !source.as_ref().is_ok_and(is_plain)
        && let Ok(place) = location.resolve()
        && place.path.is_empty()
        && let Some(version) = icechunk::version_of(&*place.store)
    {
        return from_icechunk(&args, version.home);
    }
    let source = source?;
    let Some(node) = source.whole_node() else { return from_dataset(args, source) };
    let (repository, path) = args.target(&[(node.store().clone(), node.path().to_owned())])?;
    let session = repository.writable_session(&args.to_ref)?;
    let copied = repo::import(node, &session, &path, args.overwrite)?;
    let default = format!("Import {}", node.store().describe(node.path()));
    commit(&session, args.message, default, format!("Imported {}", summary(copied)))
}

/// Files, or some of a group's variables: a rechunk that changes no layout.
fn from_dataset(args: Args, source: Source) -> Outcome {
    let mut options =
        Options::default().if_exists(if args.overwrite { IfExists::Overwrite } else { IfExists::Refuse });
    if let Source::Zarr(Node::Group(group), ..) = &source {
        options = options.format(group.metadata().format()).shards("keep".parse::<ChunkSpec>()?);
    }
    let dataset = source.into_dataset()?;
    let default = format!("Import {}", dataset.origin.describe(""));
    // Looked at before a repository is made, so that a refusal leaves nothing behind.
    if let Some(Err(unreadable)) = dataset.nodes.values().find(|node| node.is_err()) {
        return Err(Failure::error(unreadable));
    }
    let (repository, path) = args.target(&dataset.origin.places())?;
    let session = repository.writable_session(&args.to_ref)?;
    let report = Job::from_source(dataset, session.store(), &path, options)?.run()?;
    crate::output::warn(report.plan.warnings());
    let (arrays, objects) = (report.plan.arrays().len() as u64, report.target_writes);
    let done = format!("Imported {}", counts(arrays, objects, report.bytes_written));
    commit(&session, args.message, default, done)
}

#[cfg(feature = "icechunk")]
fn from_icechunk(args: &Args, source: Arc<dyn Store>) -> Outcome {
    if args.overwrite || args.message.is_some() || args.to_ref != MAIN_BRANCH {
        return Err(Failure::usage(
            "all of Icechunk's history is imported; leave out --overwrite, -m and --to-ref, or name one snapshot with --ref",
        ));
    }
    let (repository, path) = args.target(&[(Arc::clone(&source), String::new())])?;
    if !path.is_empty() {
        return Err(Failure::error(
            "Icechunk can't be imported to a path in a repository; name a new repository",
        ));
    }
    let options =
        repo::IcechunkOptions::default().storage(args.sides.source(&args.source.storage).options()?);
    let options = args.choices.allow_prefix.iter().fold(options, repo::IcechunkOptions::allow_prefix);
    let report = repo::import_icechunk(source, &repository, &options)?;
    let names = |names: &[String]| if names.is_empty() { "none".to_owned() } else { names.join(", ") };
    crate::output::print(format_args!(
        "Imported {}: {}, {}\nBranches: {}\nTags: {}",
        text::plural(report.snapshots, "snapshot"),
        text::plural(report.chunks, "chunk"),
        text::bytes(report.bytes),
        names(&report.branches),
        names(&report.tags),
    ))
}

#[cfg(not(feature = "icechunk"))]
fn from_icechunk(_: &Args, source: Arc<dyn Store>) -> Outcome {
    let place = source.describe("");
    Err(Failure::error(format_args!(
        "{place} is an Icechunk repository; build zgrid with the `icechunk` feature"
    )))
}

pub(super) fn summary(copied: CopyReport) -> String {
    counts(copied.arrays, copied.objects, copied.bytes)
}

fn counts(arrays: u64, objects: u64, bytes: u64) -> String {
    format!("{}: {}, {}", text::plural(arrays, "array"), text::plural(objects, "object"), text::bytes(bytes))
}
