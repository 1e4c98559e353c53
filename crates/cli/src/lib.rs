//! The `zgrid` command, as a library so that the Python package can offer it too.
//!
//! - Results go to stdout; progress and errors go to stderr.
//! - The exit code is 0 on success, 1 on a failure or a difference, and 2 on wrong usage.
//! - Text from a store or a user is escaped before it reaches the terminal.
//! - Only arguments and printing live here, a file for each command. The work is done by `grid-introspect`.

mod arguments;
mod check;
mod completions;
mod dates;
mod failure;
mod info;
mod level_args;
mod output;
mod plan;
mod progress;
mod read;
mod rechunk;
mod rechunk_args;
mod repo;
mod shape_args;
mod table;
mod unquoted_glob;
mod verify;

use std::ffi::OsString;

use clap::{Parser, Subcommand};

use crate::failure::Outcome;

const EXAMPLES: &str = "\
Examples:
  zgrid info maps.zarr
  zgrid plan maps.zarr/t2m --chunks time=-1,lat=16,lon=32 --max-mem 2GB
  zgrid rechunk maps.zarr s3://bucket/series.zarr --chunks time=-1,lat=16
  zgrid verify maps.zarr s3://bucket/series.zarr

A location is a path, a .zip, or an s3://, gs://, az:// or http(s):// URL, of an array or a group, in a \
plain store or a repository. A source may also be netCDF, HDF5 or kerchunk files. Sizes are written like 2000, 256MiB or 2GB.";

/// Inspect, rechunk, verify and version large Zarr arrays.
#[derive(Debug, Parser)]
#[command(name = "zgrid", bin_name = "zgrid", version, after_help = EXAMPLES, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    Rechunk(rechunk::Args),
    Plan(plan::Args),
    Info(info::Args),
    Read(read::Args),
    Verify(verify::Args),
    Check(check::Args),
    Repo(repo::Args),
    Completions(completions::Args),
}

impl Command {
    fn run(self) -> Outcome {
        match self {
            Self::Rechunk(args) => rechunk::run(args),
            Self::Plan(args) => plan::run(args),
            Self::Info(args) => info::run(args),
            Self::Read(args) => read::run(args),
            Self::Verify(args) => verify::run(args),
            Self::Check(args) => check::run(args),
            Self::Repo(args) => repo::run(args),
            Self::Completions(args) => completions::run(args),
        }
    }
}

/// Runs the command and returns its exit code. `args` starts with the program's name.
pub fn run(args: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    let args: Vec<OsString> = args.into_iter().map(Into::into).collect();
    match Cli::try_parse_from(&args) {
        Ok(cli) => cli.command.run().map_or_else(output::report, |()| 0),
        Err(mut usage) => {
            unquoted_glob::add_tip(&mut usage, &args);
            // Help and the version arrive here too. If they can't be printed, nobody is left to tell.
            let _ = usage.print();
            if usage.use_stderr() { 2 } else { 0 }
        }
    }
}
