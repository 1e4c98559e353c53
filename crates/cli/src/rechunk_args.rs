//! The options that `rechunk` and `plan` share.

use std::num::NonZeroUsize;

use grid_introspect::Location;
use grid_introspect::meta::text;
use grid_introspect::rechunk::{ChunkSpec, Options, OtherFiles};

use crate::arguments::{ChoiceArgs, KindArgs, SideArgs, SourceArgs};
use crate::failure::{Failure, Outcome};
use crate::shape_args::ShapeArgs;

#[derive(Debug, clap::Args)]
pub(crate) struct JobArgs {
    #[command(flatten)]
    pub(crate) shape: ShapeArgs,

    /// Add SRC to the end of DST along this dimension; DST keeps its layout, and is made if it is missing
    #[arg(long, value_name = "DIM", help_heading = "Target")]
    pub(crate) append: Option<String>,

    /// What to do with files in the source that are not Zarr [default: leave them out, with a warning]
    #[arg(long, value_name = "copy|skip", help_heading = "Target")]
    other_files: Option<OtherFiles>,

    #[command(flatten)]
    kind: KindArgs,

    /// The hard limit on memory; the process itself takes up to 32 MiB more
    #[arg(long, value_name = "SIZE", default_value = "1GiB", value_parser = text::parse_bytes, help_heading = "Limits")]
    pub(crate) max_mem: u64,

    /// The most threads that compute [default: one for each processor]
    #[arg(long, value_name = "N", allow_negative_numbers = true, help_heading = "Limits")]
    #[arg(value_parser = |text: &str| text.parse::<NonZeroUsize>().or(Err("give 1 or more, or leave it out")))]
    threads: Option<NonZeroUsize>,

    /// Where two passes keep scratch [default: inside a local target, else the temporary folder]
    #[arg(long, value_name = "LOCATION", help_heading = "Limits")]
    scratch: Option<String>,

    /// The most scratch to use; 0 forbids it [default: a share of the free disk]
    #[arg(long, value_name = "SIZE", value_parser = text::parse_bytes, help_heading = "Limits")]
    pub(crate) max_scratch: Option<u64>,

    #[command(flatten)]
    choices: ChoiceArgs,

    #[command(flatten)]
    shared: SourceArgs,

    /// In a repository, the branch to commit to [default: main]
    #[arg(long, value_name = "BRANCH", help_heading = "Location")]
    to_ref: Option<String>,

    #[command(flatten)]
    sides: SideArgs,

    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
}

impl JobArgs {
    /// There is at least one text.
    pub(crate) fn source(&self, texts: &[String]) -> Outcome<Location> {
        texts[1..].iter().try_for_each(|text| check_not_chunks(text))?;
        let first =
            self.sides.source(&self.shared.storage).location(&texts[0], self.shared.reference.as_deref())?;
        Ok(self.choices.apply(first.with_files(&texts[1..])))
    }

    /// Whether a text names a file of arrays. `is_suspect` asks a server even if the name isn't a file's.
    pub(crate) fn names_file(&self, text: &str, is_suspect: bool) -> Outcome<bool> {
        Ok(self.sides.source(&self.shared.storage).location(text, None)?.file_format(is_suspect).is_some())
    }

    pub(crate) fn target(&self, text: &str) -> Outcome<Location> {
        check_not_chunks(text)?;
        let target = self.sides.target(&self.shared.storage).location(text, self.to_ref.as_deref())?;
        // An append reads the chunks that it extends, which may be virtual.
        Ok(self.kind.apply(target).with_allowed_prefixes(&self.choices.allow_prefix))
    }

    pub(crate) fn options(&self) -> Outcome<Options> {
        let mut options = self.shape.options()?.max_mem(self.max_mem);
        options = options.other_files(self.other_files.unwrap_or_default());
        options = self.append.iter().fold(options, Options::append);
        options = self.threads.into_iter().map(usize::from).fold(options, Options::threads);
        options = self.max_scratch.into_iter().fold(options, Options::max_scratch);
        if let Some(scratch) = &self.scratch {
            let settings = self.sides.target(&self.shared.storage).options()?;
            options = options.scratch(grid_introspect::store::open(scratch, &settings)?);
        }
        Ok(options)
    }
}

/// `--chunks time=-1 lat=6` would make a folder of that name, with other chunks than were meant.
fn check_not_chunks(text: &str) -> Outcome {
    if text.contains('=') && !text.contains(['/', '.']) && text.parse::<ChunkSpec>().is_ok() {
        return Err(Failure::usage(format_args!(
            "the target {text:?} looks like chunks; join those with commas and no space, or write ./{text}"
        )));
    }
    Ok(())
}
