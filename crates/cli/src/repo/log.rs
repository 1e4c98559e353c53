//! `zgrid repo log`

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use grid_introspect::icechunk::{self, LogEntry};
use grid_introspect::meta::json::{Value, json};
use grid_introspect::repo::{MAIN_BRANCH, Repository, SnapshotInfo};

use super::RepoArgs;
use crate::failure::{Failure, Outcome};
use crate::output;
use crate::table::Table;

/// Show the history of a branch, a tag or a snapshot, newest first
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  zgrid repo log forecast.repo -n 10\n  zgrid repo log forecast.repo --ref v1 --json"
)]
pub(super) struct Args {
    #[command(flatten)]
    repo: RepoArgs,

    /// Show at most this many snapshots
    #[arg(short = 'n', long, value_name = "COUNT")]
    limit: Option<usize>,

    /// Print JSON, with whole messages and their metadata
    #[arg(long)]
    json: bool,

    /// The branch, tag or snapshot to start from
    #[arg(long = "ref", value_name = "REF", default_value = MAIN_BRANCH, help_heading = "Location")]
    reference: String,
}

pub(super) fn run(args: Args) -> Outcome {
    let limit = args.limit.unwrap_or(usize::MAX);
    let history = match args.repo.in_icechunk(&args.reference, &[])? {
        Some(place) if !place.path.is_empty() => {
            return Err(Failure::error(format_args!(
                "this command takes a whole repository; name it without {:?}",
                place.path
            )));
        }
        Some(place) => icechunk::log(&*place.store, limit)?.into_iter().map(|entry| (entry, false)).collect(),
        None => own_history(&args.repo.open()?, &args.reference, limit)?,
    };
    if args.json {
        let object = |(entry, is_expired): &(LogEntry, bool)| {
            json!({
                "id": entry.id, "parent_id": entry.parent, "written_at": utc(entry.time),
                "message": entry.message, "metadata": entry.metadata, "refs": entry.refs, "is_expired": is_expired,
            })
        };
        return output::print_json(&history.iter().map(object).collect::<Value>());
    }
    let mut table = Table::default();
    for (entry, is_expired) in history {
        let notes = if is_expired { "expired".to_owned() } else { entry.refs.join(", ") };
        let subject = entry.message.lines().next().unwrap_or_default();
        let subject = if notes.is_empty() { subject.to_owned() } else { format!("{subject} ({notes})") };
        table.row([entry.id, utc(entry.time), subject]);
    }
    output::print(table)
}

/// Each commit, and whether it has expired.
fn own_history(repository: &Repository, reference: &str, limit: usize) -> Outcome<Vec<(LogEntry, bool)>> {
    let history = repository.ancestry(reference)?.take(limit).collect::<Result<Vec<_>, _>>()?;
    let mut names = std::collections::HashMap::<_, Vec<_>>::new();
    for (name, id) in repository.branches()?.into_iter().chain(repository.tags()?) {
        names.entry(id).or_default().push(name);
    }
    let entry = |info: SnapshotInfo| {
        let SnapshotInfo { id, parent, time, message, metadata, is_expired, .. } = info;
        let (refs, parent) = (names.remove(&id).unwrap_or_default(), parent.map(|id| id.to_string()));
        (LogEntry { id: id.to_string(), parent, time, message, metadata, refs }, is_expired)
    };
    Ok(history.into_iter().map(entry).collect())
}

/// RFC 3339 covers the years up to 9999, and the formatter those from 1970.
fn utc(time: SystemTime) -> String {
    let last = UNIX_EPOCH + Duration::from_secs(253_402_300_799);
    humantime::format_rfc3339_seconds(time.clamp(UNIX_EPOCH, last)).to_string()
}
