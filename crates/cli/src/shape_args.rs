//! The options that say what a copy holds, which `rechunk`, `plan` and `verify` share.

use grid_introspect::meta::text;
use grid_introspect::rechunk::{Aimed, ChunkSpec, Options, Sel};
use grid_introspect::{CodecSpec, DataType, Selection, ZarrFormat};

use crate::failure::{Failure, Outcome};
use crate::level_args::LevelArgs;

pub(crate) const SPEC_HELP: &str = "\
SPEC is 720,16,32, or by name time=-1,lat=16, or auto. -1 is the whole axis, and an axis that isn't named \
keeps its size. An axis may list rectilinear edges: time=31+28+31, or 10x3+5.

NAME@ before a value aims --chunks, --shards, --codec, --astype or --keepbits at some variables, as in \
u,v@level=1. Those options may be repeated.";

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("grid").multiple(true))]
pub(crate) struct ShapeArgs {
    /// The target's chunks; the inner ones with --shards [default: the source's]
    #[arg(long, value_name = "SPEC", group = "grid", allow_hyphen_values = true, help_heading = "Target")]
    #[arg(value_parser = |text: &str| Aimed::parse(text, str::parse::<ChunkSpec>))]
    chunks: Vec<Aimed<ChunkSpec>>,

    /// The target's shards; `keep` for the source's [default: none]
    #[arg(long, value_name = "SPEC", group = "grid", allow_hyphen_values = true, help_heading = "Target")]
    #[arg(value_parser = |text: &str| Aimed::parse(text, ChunkSpec::parse_shards))]
    shards: Vec<Aimed<Option<ChunkSpec>>>,

    /// What `auto` chunks aim at, before compression; alone, it implies --chunks auto [default: 2MiB]
    #[arg(long, value_name = "SIZE", group = "grid", value_parser = text::parse_bytes, help_heading = "Target")]
    chunk_size: Option<u64>,

    /// Store each 1-D coordinate and its bounds as one chunk [default: cut like the data; whole with --chunk-size]
    #[arg(long, value_name = "whole|cut", value_parser = ["whole", "cut"], hide_possible_values = true)]
    #[arg(help_heading = "Target")]
    coords: Option<String>,

    /// The target's codecs, such as zstd:3, blosc:lz4:5, gzip:6,crc32c or none [default: the source's]
    #[arg(long, value_name = "CODECS", help_heading = "Target")]
    #[arg(value_parser = |text: &str| Aimed::parse(text, CodecSpec::parse_chain))]
    codec: Vec<Aimed<Vec<CodecSpec>>>,

    /// The target's version of Zarr [default: 3]
    #[arg(long, value_name = "2|3", help_heading = "Target", value_parser = parse_format)]
    zarr_format: Option<ZarrFormat>,

    /// Copy only this box, by position, such as 0:24,100: or time=0:24
    #[arg(long, value_name = "SELECTION", allow_hyphen_values = true, help_heading = "Shaping")]
    #[arg(value_parser = parse_select)]
    select: Option<Selection>,

    /// Copy only these labels, such as time=2020-01-05..2020-01-10,lat=35..70,level=850+500
    #[arg(long, value_name = "LABELS", help_heading = "Shaping")]
    sel: Vec<Sel>,

    /// Put these dimensions first; the others follow in their order
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Shaping")]
    transpose: Vec<String>,

    /// Apply scale_factor, add_offset and the masks
    #[arg(long, help_heading = "Shaping")]
    unpack: bool,

    /// Give data variables this type; a value that doesn't fit is an error
    #[arg(long, value_name = "TYPE", help_heading = "Shaping")]
    #[arg(value_parser = |text: &str| Aimed::parse(text, str::parse::<DataType>))]
    astype: Vec<Aimed<DataType>>,

    /// Round floating-point data variables to N bits of mantissa
    #[arg(long, value_name = "N", allow_negative_numbers = true, help_heading = "Shaping")]
    #[arg(value_parser = |text: &str| Aimed::parse(text, parse_bits))]
    keepbits: Vec<Aimed<u32>>,

    #[command(flatten)]
    pyramid: LevelArgs,
}

fn parse_format(text: &str) -> Result<ZarrFormat, &'static str> {
    let number = text.trim_start_matches(['v', 'V']).parse().ok();
    number.and_then(ZarrFormat::from_number).ok_or("Zarr has the versions 2 and 3")
}

fn parse_bits(text: &str) -> Result<u32, &'static str> {
    text.trim().parse().or(Err("give a number of bits from 0 up, such as 12"))
}

fn parse_select(text: &str) -> Result<Selection, String> {
    // Positions have no point, and no minus sign after a digit.
    let is_label =
        text.as_bytes().windows(2).any(|pair| pair[0].is_ascii_digit() && b"-.".contains(&pair[1]));
    text.parse::<Selection>().map_err(|error| match is_label {
        true => "--select takes positions; for dates and other labels use --sel, as in --sel \
                 time=2020-01-05..2020-01-10"
            .to_owned(),
        false => error.to_string(),
    })
}

/// The value of an option that is for all variables.
fn general<'a, T>(values: &'a [Aimed<T>], option: &str) -> Outcome<Option<&'a T>> {
    let mut general = values.iter().filter_map(Aimed::for_all);
    match (general.next(), general.next()) {
        (first, None) => Ok(first),
        _ => Err(Failure::usage(format_args!(
            "{option} is given twice for all variables; give it once, or aim one at some with NAME@"
        ))),
    }
}

impl ShapeArgs {
    /// Whether any of them can make a copy's values differ from its source's.
    pub(crate) fn changes_values(&self) -> bool {
        let picks = self.select.is_some() || !self.sel.is_empty() || !self.transpose.is_empty();
        picks
            || self.pyramid.levels.is_some()
            || self.unpack
            || !self.astype.is_empty()
            || !self.keepbits.is_empty()
            || !self.codec.is_empty()
    }

    /// The selection, the chunks and the shards of an array that is stored nowhere.
    pub(crate) fn for_bare_array(&self) -> Outcome<(Selection, Option<&ChunkSpec>, Option<&ChunkSpec>)> {
        let (chunks, shards) = (general(&self.chunks, "--chunks")?, general(&self.shards, "--shards")?);
        let is_aimed = self.chunks.len() > usize::from(chunks.is_some())
            || self.shards.len() > usize::from(shards.is_some());
        let converts = self.unpack || !self.astype.is_empty() || !self.keepbits.is_empty();
        if is_aimed
            || converts
            || self.pyramid.levels.is_some()
            || !self.sel.is_empty()
            || !self.transpose.is_empty()
            || self.chunk_size.is_some()
        {
            return Err(Failure::usage(
                "with --shape, only --select, --chunks and --shards shape the target, and without NAME@; give a \
                 source for the others, or a size as in --chunks auto:8MiB",
            ));
        }
        Ok((self.select.clone().unwrap_or_else(Selection::all), chunks, shards.and_then(Option::as_ref)))
    }

    pub(crate) fn options(&self) -> Outcome<Options> {
        general(&self.chunks, "--chunks")?;
        general(&self.shards, "--shards")?;
        general(&self.codec, "--codec")?;
        general(&self.astype, "--astype")?;
        general(&self.keepbits, "--keepbits")?;
        let mut options = self.pyramid.apply(Options::default()).unpack(self.unpack);
        options = options.transpose(self.transpose.iter().map(|name| name.trim()));
        options = self.zarr_format.into_iter().fold(options, Options::format);
        options = self.chunks.iter().cloned().fold(options, Options::chunks_for);
        options = self.shards.iter().cloned().fold(options, Options::shards_for);
        options = self.chunk_size.into_iter().fold(options, Options::chunk_size);
        options = self.coords.iter().map(|choice| choice == "whole").fold(options, Options::whole_coords);
        options = self.codec.iter().cloned().fold(options, Options::codecs_for);
        options = self.select.iter().fold(options, Options::select);
        options = self.sel.iter().cloned().fold(options, Options::sel);
        options = self.astype.iter().cloned().fold(options, Options::astype);
        Ok(self.keepbits.iter().cloned().fold(options, Options::keepbits))
    }
}
