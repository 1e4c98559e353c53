//! What the options that change values and axes, or that differ between variables, mean for each array.

use std::collections::{BTreeMap, BTreeSet};

use zarr_dataset::ome::Images;
use zarr_dataset::{Conversion, Dataset, Encoding, Role};
use zarr_meta::{ArrayMetadata, CodecSpec, DataType, text};

use super::Aimed;
use super::array::Draft;
use super::chunks::{ChunkSpec, Form};
use super::layout::{Asked, Wishes};
use super::options::{Options, Shaping};
use super::picks::check_dimension;
use crate::source::{AxisOrder, Origin, matching, suggestion};
use crate::{Error, Result};

/// Stands for the dimensions that a transposition doesn't name.
const THE_REST: &str = "...";

/// xarray reads all of a coordinate when it opens a dataset, and past this many requests that shows.
const MANY_COORDINATE_CHUNKS: u128 = 64;

/// The value that an option has for one array.
#[derive(Clone, Copy)]
struct Choice<T> {
    value: T,
    /// Whether the user named this very array, so that it is an error if the value can't be applied.
    is_named: bool,
}

type Choices<'a, T> = BTreeMap<&'a str, Choice<&'a T>>;

/// The options, with the names in them looked up.
pub(super) struct Shaper<'a> {
    dataset: &'a Dataset<'a>,
    origin: &'a dyn Origin,
    options: &'a Options,
    astype: Choices<'a, DataType>,
    keepbits: Choices<'a, u32>,
    codecs: Choices<'a, Vec<CodecSpec>>,
    /// Arrays that `--keepbits` passes over, as they are packed.
    packed: Vec<String>,
}

impl<'a> Shaper<'a> {
    pub(super) fn new(
        dataset: &'a Dataset<'a>,
        images: &Images,
        origin: &'a dyn Origin,
        options: &'a Options,
    ) -> Result<Self> {
        let (astype, keepbits, codecs) = Default::default();
        let mut shaper = Self { dataset, origin, options, astype, keepbits, codecs, packed: Vec::new() };
        shaper.astype = shaper.choices(&options.shaping.astype, "--astype")?;
        // The labels of an image name objects, which another type could merge.
        shaper.astype.retain(|path, choice| choice.is_named || !images.is_label_of_an_image(path));
        shaper.keepbits = shaper.choices(&options.shaping.keepbits, "--keepbits")?;
        shaper.codecs = shaper.choices(&options.shaping.codecs, "--codec")?;
        shaper.check_transpose()?;
        Ok(shaper)
    }

    fn invalid(&self, path: &str, problem: impl std::fmt::Display) -> Error {
        Error::Invalid(format!("{}: {problem}", self.origin.describe(path)))
    }

    /// The arrays that some names mean.
    fn arrays_called(&self, names: &[String], option: &str) -> Result<BTreeSet<&'a str>> {
        let paths = BTreeSet::from_iter(self.dataset.arrays().map(|(path, _)| path));
        let mut found = if names.is_empty() { paths.clone() } else { BTreeSet::new() };
        for name in names {
            let problem = match matching(name, &paths) {
                _ if paths.contains("") => "this is one array; leave the name out".to_owned(),
                none if none.is_empty() => {
                    format!("no such variable is copied; {}", suggestion(name, &paths))
                }
                some => {
                    found.extend(some);
                    continue;
                }
            };
            return Err(self.invalid("", format_args!("the {option} is aimed at {name:?}, but {problem}")));
        }
        Ok(found)
    }

    /// A value that names variables wins over one for all, wherever it stands.
    fn choices<T>(&self, values: &'a [Aimed<T>], option: &str) -> Result<Choices<'a, T>> {
        let (general, aimed): (Vec<_>, Vec<_>) = values.iter().partition(|value| value.for_all().is_some());
        let mut choices = Choices::new();
        for Aimed { variables, value, .. } in general.into_iter().chain(aimed) {
            for path in self.arrays_called(variables, option)? {
                let is_named = path.is_empty() || variables.iter().any(|name| name.trim_matches('/') == path);
                choices.insert(path, Choice { value, is_named });
            }
        }
        Ok(choices)
    }

    /// The codecs that were asked for an array, and whether for that very one.
    pub(super) fn codecs(&self, path: &str) -> Option<(&'a [CodecSpec], bool)> {
        match self.codecs.get(path) {
            Some(choice) => Some((choice.value, choice.is_named)),
            None => Some((self.options.codecs.as_deref()?, path.is_empty())),
        }
    }

    /// The unpacking, the cast and the rounding of an array, as far as it gets them.
    pub(super) fn conversions(&mut self, path: &str, array: &ArrayMetadata) -> Result<Vec<Conversion>> {
        let (astype, keepbits) = (self.astype.get(path).copied(), self.keepbits.get(path).copied());
        if !self.options.shaping.unpack && astype.is_none() && keepbits.is_none() {
            return Ok(Vec::new());
        }
        let encoding = self.dataset.encoding(path).unwrap_or_else(|| Encoding::of(array));
        let is_time = encoding.is_time() || encoding.is_duration();
        let is_data = self.dataset.role(path) == Role::Data && !is_time;
        let is_named = astype.is_some_and(|it| it.is_named) || keepbits.is_some_and(|it| it.is_named);
        if is_named && !is_data {
            let kind = if is_time { "these are times" } else { "this is a coordinate, or belongs to one" };
            return Err(self
                .invalid(path, format_args!("{kind}, and only data variables take --astype or --keepbits")));
        }

        let (mut array, mut conversions) = (array.clone(), Vec::new());
        let mut add =
            |array: &mut ArrayMetadata, made: zarr_dataset::Result<Option<Conversion>>, cure: &str| {
                if let Some(conversion) =
                    made.map_err(|cause| self.invalid(path, format_args!("{cause}; {cure}")))?
                {
                    *array = conversion.metadata(array.clone()).map_err(|cause| self.invalid(path, cause))?;
                    conversions.push(conversion);
                }
                Ok::<_, Error>(())
            };
        if self.options.shaping.unpack && (is_data || (encoding.packing().is_some() && !is_time)) {
            let made = Conversion::unpack(&array);
            add(&mut array, made, "leave out --unpack")?;
        }
        let is_number = matches!(array.data_type().kind(), 'b' | 'i' | 'u' | 'f');
        if let Some(astype) = astype.filter(|astype| is_data && (is_number || astype.is_named)) {
            let made = Conversion::cast(&array, astype.value);
            add(&mut array, made, "choose another --astype")?;
        }
        if let Some(keepbits) = keepbits.filter(|_| is_data) {
            if array.data_type().kind() == 'f' || keepbits.is_named {
                // The fill value of packed numbers unpacks to a value like any other, unless it is their mask.
                let is_unpacked = self.options.shaping.unpack && encoding.packing().is_some();
                let made = Conversion::round(&array, *keepbits.value, !is_unpacked);
                add(&mut array, made, "add --unpack or --astype, or leave out --keepbits")?;
            } else if Encoding::of(&array).packing().is_some() {
                self.packed.push(self.origin.describe(path));
            }
        }
        Ok(conversions)
    }

    pub(super) fn warnings(&self, drafts: &[Draft<'_>]) -> Vec<String> {
        let mut warnings = Vec::new();
        if let [first, others @ ..] = &self.packed[..] {
            let others =
                if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
            warnings.push(format!(
                "{first}{others}: packed integers have no bits for --keepbits to round; to round their values, add \
                 --unpack"
            ));
        }
        let coordinates = drafts.iter().filter(|draft| self.is_label_array(draft.path));
        let most = coordinates.map(|draft| (draft.layout.read_grid().chunk_count(), draft.path)).max();
        if let Some((count, path)) = most.filter(|&(count, _)| count > MANY_COORDINATE_CHUNKS)
            && self.options.shaping.whole_coords.is_none()
        {
            warnings.push(format!(
                "the coordinate {path:?} gets {} chunks, which makes the copy slow to open; store it as one with \
                 --coords whole",
                text::count(count)
            ));
        }
        warnings
    }

    /// The axes that a transposition lists, if it goes by numbers and not by names.
    fn numbered_axes(&self) -> Option<Vec<usize>> {
        let names = &self.options.shaping.transpose;
        let is_name = |name: &String| check_dimension(name, self.dataset, "").is_ok();
        let numbers = names.iter().map(|name| name.parse().ok()).collect::<Option<Vec<usize>>>()?;
        (!names.iter().any(is_name)).then_some(numbers)
    }

    fn check_transpose(&self) -> Result<()> {
        let names = &self.options.shaping.transpose;
        if let Some(nth) = (0..names.len()).find(|&nth| names[..nth].contains(&names[nth])) {
            return Err(
                self.invalid("", format_args!("the --transpose names {:?} twice; give it once", names[nth]))
            );
        }
        let Some(mut axes) = self.numbered_axes() else {
            let mut named = names.iter().filter(|name| *name != THE_REST);
            return named.try_for_each(|name| check_dimension(name, self.dataset, &self.origin.describe("")));
        };
        axes.sort_unstable();
        let has_rank = self.dataset.arrays().any(|(_, array)| array.shape().len() == axes.len());
        if axes.is_empty() || (has_rank && axes.iter().copied().eq(0..axes.len())) {
            return Ok(());
        }
        Err(self.invalid("", "by numbers, the --transpose must list each axis of an array once, from 0"))
    }

    /// The new order of an array's axes, if it gets one.
    pub(super) fn order(&self, path: &str, array: &ArrayMetadata) -> Result<Option<AxisOrder>> {
        let (wanted, names) = (&self.options.shaping.transpose, array.dimension_names());
        let is_numbered = wanted.iter().all(|name| name.parse::<usize>().is_ok());
        let axes = match is_numbered.then(|| self.numbered_axes()).flatten() {
            Some(axes) if axes.len() == names.len() => axes,
            Some(_) => return Ok(None),
            None => {
                let place_of = |name: &str| wanted.iter().position(|wanted| wanted == name);
                let rest = place_of(THE_REST).unwrap_or(wanted.len());
                let mut axes = Vec::from_iter(0..names.len());
                axes.sort_by_key(|&axis| names[axis].and_then(place_of).unwrap_or(rest));
                axes
            }
        };
        let order = AxisOrder::new(axes);
        let is_image = |group: &str| {
            let has_levels =
                |all: &zarr_meta::Attributes| all.get("multiscales").is_some_and(|it| it.is_array());
            self.dataset.group(group).is_some_and(|attributes| {
                has_levels(attributes)
                    || attributes.get("ome").and_then(|it| it.as_object()).is_some_and(has_levels)
            })
        };
        if order.is_some() && zarr_array::documents::ancestors(path).any(|(group, _)| is_image(group)) {
            return Err(self.invalid(
                path,
                "this is a level of an OME-Zarr image, whose axes have a fixed order; leave out --transpose, or copy \
                 the array by itself",
            ));
        }
        Ok(order)
    }

    /// Whether an array is a coordinate of one dimension, or the bounds of one.
    fn is_label_array(&self, path: &str) -> bool {
        let rank = self.dataset.array(path).map_or(0, |array| array.shape().len());
        match self.dataset.role(path) {
            Role::Index => true,
            Role::Auxiliary => rank == 1,
            Role::Bounds => rank <= 2,
            _ => false,
        }
    }

    /// The chunks and shards that each array is to have.
    pub(super) fn wishes(&self) -> Result<Wishes<'a>> {
        static AUTO: ChunkSpec = ChunkSpec(Form::Auto(None));
        let Shaping { chunks, shards, chunk_size, whole_coords, .. } = &self.options.shaping;
        let general = self.options.chunks.as_ref().or(chunk_size.and(Some(&AUTO)));
        let labels = self.dataset.arrays().map(|(path, _)| path).filter(|path| self.is_label_array(path));
        Ok(Wishes {
            chunks: self.asked(general, chunks, Some, "--chunks")?,
            shards: self.asked(self.options.shards.as_ref(), shards, Option::as_ref, "--shards")?,
            chunk_bytes: *chunk_size,
            growing: self.options.append.as_deref(),
            whole: labels.filter(|_| whole_coords.unwrap_or(chunk_size.is_some())).collect(),
        })
    }

    fn asked<T>(
        &self,
        general: Option<&'a ChunkSpec>,
        values: &'a [Aimed<T>],
        spec: impl Fn(&'a T) -> Option<&'a ChunkSpec>,
        option: &str,
    ) -> Result<Asked<'a>> {
        let mut asked = Asked { general, aimed: Vec::new() };
        for Aimed { variables, value, literal } in values {
            // A dimension with an `@` in its name wins over a variable.
            let exists = |(name, _): &(String, _)| check_dimension(name, self.dataset, "").is_ok();
            match literal.as_ref().and_then(&spec) {
                Some(literal @ ChunkSpec(Form::Named(axes))) if axes.iter().all(exists) => {
                    asked.general = Some(literal)
                }
                _ => asked.aimed.push((self.arrays_called(variables, option)?, spec(value))),
            }
        }
        Ok(asked)
    }
}
