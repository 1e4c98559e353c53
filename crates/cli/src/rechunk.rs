//! `zgrid rechunk`

use grid_introspect::array::Error as ArrayError;
use grid_introspect::meta::text;
use grid_introspect::rechunk::{Error as RechunkError, IfExists, Part, Report};
use grid_introspect::store::StoreErrorKind;
use grid_introspect::{Error, Rechunk};

use crate::failure::{Failure, Outcome};
use crate::output;
use crate::progress::Watch;
use crate::rechunk_args::JobArgs;
use crate::shape_args::SPEC_HELP;

const EXAMPLES: &str = "\
Examples:
  zgrid rechunk 'daily/*.nc' week.zarr --chunks time=-1,lat=6 --vars t2m
  zgrid rechunk today.zarr archive.zarr --append time --chunks time=720
  zgrid rechunk maps.zarr series.zarr --chunks time=-1,lat=16,lon=32
  zgrid rechunk maps.zarr s3://bucket/series.zarr --chunks auto --resume
  zgrid rechunk image.zarr sharded.zarr --chunks 32,32,32 --shards 256,256,256
  zgrid rechunk maps.zarr day.zarr --select time=0:24 --codec zstd:9
  zgrid rechunk maps.zarr north.zarr --sel time=2024-01,lat=35.. --keepbits 12
  zgrid rechunk forecast.repo copy.zarr --chunks time=720,lat=16 --update
  zgrid rechunk maps.zarr tiles.zarr --chunks lat=16 --stage 0 --part 3/8";

/// Copy an array or a group into new chunks, within a hard memory limit
#[derive(Debug, clap::Args)]
#[command(override_usage = "zgrid rechunk [OPTIONS] <SRC>... <DST>", after_help = format!("{EXAMPLES}\n\n{SPEC_HELP}"))]
pub(crate) struct Args {
    /// An array, a group, or netCDF, HDF5 or kerchunk files, listed or as a quoted glob; and then where to write the
    /// copy, which doesn't open until it is complete
    #[arg(value_name = "SRC... DST", required = true)]
    locations: Vec<String>,

    #[command(flatten)]
    job: JobArgs,

    /// Replace the Zarr node or the unfinished job at DST
    #[arg(long, conflicts_with_all = ["resume", "part", "finish", "append"], help_heading = "Target")]
    overwrite: bool,

    /// Go on with this job where it stopped, or start it if it hasn't been
    #[arg(long, help_heading = "Target")]
    resume: bool,

    /// Rewrite only what has changed in the source's repository since DST was made
    #[arg(long, conflicts_with_all = ["overwrite", "resume", "part", "finish", "append"], requires = "grid", help_heading = "Target")]
    update: bool,

    /// Run only part I of N of a stage, where I starts at 0
    #[arg(long, value_name = "I/N", requires = "stage", value_parser = parse_part, help_heading = "Job arrays")]
    part: Option<(u64, u64)>,

    /// The stage of that part, from 0; `zgrid plan` tells how many there are
    #[arg(long, value_name = "K", requires = "part", help_heading = "Job arrays")]
    stage: Option<u64>,

    /// Publish the target once every part of every stage has run
    #[arg(long, conflicts_with = "part", help_heading = "Job arrays")]
    finish: bool,
}

fn parse_part(text: &str) -> Result<(u64, u64), String> {
    let numbers = text
        .split_once('/')
        .and_then(|(index, count)| Some((index.trim().parse().ok()?, count.trim().parse().ok()?)));
    let (index, count) = numbers.ok_or("write it as I/N, such as 0/8")?;
    Part::new(0, index, count).map(|_| (index, count)).map_err(|error| error.to_string())
}

pub(crate) fn run(args: Args) -> Outcome {
    let if_exists = match (args.overwrite, args.resume || args.update) {
        (true, _) => IfExists::Overwrite,
        (_, true) => IfExists::Resume,
        _ => IfExists::Refuse,
    };
    let Some((target, sources)) = args.locations.split_last().filter(|(_, sources)| !sources.is_empty())
    else {
        return Err(Failure::usage("the target is missing; write zgrid rechunk SRC DST"));
    };
    let (source, target) = (args.job.source(sources)?, args.job.target(target)?);
    let rechunk = Rechunk::new(&source, &target, args.job.options()?.if_exists(if_exists))?;
    let part = args
        .part
        .zip(args.stage)
        .map(|((index, count), stage)| Part::new(stage, index, count))
        .transpose()?;
    let known = rechunk.job().plan().warnings();
    output::warn(known);
    let cure = match part {
        Some(_) => "This part is unfinished, and may be run again.",
        None if args.update || args.finish || args.job.append.is_some() || rechunk.writes_icechunk() => {
            "To go on, run the same command."
        }
        None => "The target is unfinished. To go on, run the same command with --resume.",
    };
    let watch = Watch::start(cure)?;
    let outcome = match part {
        Some(part) => {
            rechunk.job().run_part(part, None, |progress| watch.update(progress)).map_err(Error::from)
        }
        None if args.finish => rechunk.finish(None),
        None if args.update => rechunk.update_with(|progress| watch.update(progress)),
        None => rechunk.run_with(|progress| watch.update(progress)),
    };
    drop(watch);
    let report = outcome.map_err(|error| match rechunk.job().can_resume() {
        // A job on files goes on only with the very files that it began with.
        true if args.job.append.is_none() && is_change(&error) && source.file_format(false).is_some() => {
            Failure::error(format_args!(
                "{error}\nThe target is unfinished. Unless the files are put back as they were, start again with --overwrite."
            ))
        }
        true => Failure::error(format_args!("{error}\n{cure}")),
        false => match flag_without_overwrite(&args).filter(|_| error.to_string().contains("--overwrite")) {
            Some(flag) => Failure::error(format_args!(
                "{error}\n--overwrite doesn't go with {flag}: leave {flag} out for that run, or remove the target."
            )),
            None => error.into(),
        },
    })?;
    output::warn(report.plan.warnings().iter().filter(|warning| !known.contains(warning)));
    if args.job.json {
        let mut object = report.to_json();
        object["snapshot_id"] = rechunk.committed().map(|(id, _)| id).into();
        return output::print_json(&object);
    }
    output::print(match (args.part, args.stage) {
        (Some((index, count)), Some(stage)) => {
            format!(
                "Ran part {index}/{count} of stage {stage} (stages 0 to {}): {}",
                report.plan.stages() - 1,
                counts(&report)
            )
        }
        _ if args.finish => "Published the target".to_owned(),
        _ if args.update => format!("Updated in {:.2} s: {}", report.elapsed.as_secs_f64(), counts(&report)),
        _ => summary(&report),
    })?;
    rechunk
        .committed()
        .map_or(Ok(()), |(id, branch)| output::print(format_args!("Committed {id} to {branch}")))
}

fn flag_without_overwrite(args: &Args) -> Option<&'static str> {
    let flags = [
        (args.part.is_some(), "--part"),
        (args.finish, "--finish"),
        (args.update, "--update"),
        (args.job.append.is_some(), "--append"),
    ];
    flags.into_iter().find_map(|(is_given, flag)| is_given.then_some(flag))
}

/// Whether a job failed because what it read has changed.
fn is_change(error: &Error) -> bool {
    match error {
        Error::Rechunk(RechunkError::SourceChanged { .. }) => true,
        Error::Rechunk(RechunkError::Array(ArrayError::Store(cause))) => {
            cause.kind() == StoreErrorKind::Changed
        }
        _ => false,
    }
}

fn summary(report: &Report) -> String {
    let (plan, seconds) = (&report.plan, report.elapsed.as_secs_f64());
    if let Some(appended) = plan.appended() {
        return format!("Appended {appended}, in {seconds:.2} s: {}", counts(report));
    }
    let arrays = if plan.arrays().len() == 1 {
        String::new()
    } else {
        format!(" in {}", text::plural(plan.arrays().len() as u64, "array"))
    };
    let size = format!("{}{arrays}", text::bytes(plan.total_bytes()));
    let rate = text::bytes((plan.total_bytes() as f64 / seconds) as u128);
    match report.resumed {
        true if report.source_reads == 0 && report.target_writes == 0 => {
            format!("The target is complete: {size}")
        }
        true => {
            format!("Resumed and finished {size} in {seconds:.2} s: {}, {}", plan.strategy(), counts(report))
        }
        false => {
            format!("Rechunked {size} in {seconds:.2} s ({rate}/s): {}, {}", plan.strategy(), counts(report))
        }
    }
}

fn counts(report: &Report) -> String {
    let (reads, writes) =
        (text::plural(report.source_reads, "read"), text::plural(report.target_writes, "write"));
    format!("{reads}, {writes}, {} stored", text::bytes(report.bytes_written))
}
