//! Many files as one dataset.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use zarr_array::store::join_key;
use zarr_codecs::Context;
use zarr_dataset::{Encoding, ValidRange};
use zarr_meta::{ArrayMetadata, ChunkGrid, FillValue, Region};
use zarr_refs::Variable;

use super::array::FileArray;
use super::attributes::quoted_units;
use super::conversion::{Conversion, common_type};
use super::opened::{Opened, group_nodes};
use super::order::{Order, Segment};
use super::origin::{FileOrigin, for_each_file};
use super::piece::Piece;
use super::request::Files;
use super::summary::{Part, Summary, Template, indexes_of, is_named_by_width};
use super::tree::Tree;
use crate::digest::digest;
use crate::source::array::ElementForm;
use crate::source::dataset::SourceNode;
use crate::source::variables::nothing_to_drop;
use crate::{Error, Result};

pub(super) fn join(files: &Files, named_first: Opened, dimension: &str) -> Result<Tree> {
    let open = |nth: usize| Ok::<_, Error>(Opened::open(files, nth)?.whole()?);
    let template = Template::new(&named_first, dimension)?;
    let summaries =
        for_each_file(&*files.places[0].0, files.places.len(), |nth| template.summarise(open(nth)?))?;
    let axes: Vec<_> = template.axes().collect();

    let mut warnings = Vec::new();
    let mut segments = segments(files, &named_first, dimension, &summaries, &mut warnings)?;
    warnings.extend(note_warnings(files, &summaries));
    segments.retain(|segment| !segment.steps.is_empty());
    if segments.is_empty() {
        segments.push(Segment { file: 0, steps: 0..0 });
    }
    let mut origin = FileOrigin::new(files, summaries.iter().map(|summary| summary.stamp).collect());
    let describe = |Segment { file, steps }: &Segment| format!("{:?} {steps:?}", summaries[*file].stamp);
    origin.arrangement = digest(segments.iter().map(describe));
    let is_unmatched = |name: &&String| summaries.iter().all(|summary| summary.unmatched.contains(name));
    warnings.extend(
        named_first.unmatched.iter().filter(is_unmatched).map(|name| nothing_to_drop(&origin.name, name)),
    );

    // As in xarray, attributes are those of the file that comes first in the join.
    let first = if segments[0].file == 0 { named_first } else { open(segments[0].file)? };
    if first.stamp != summaries[segments[0].file].stamp {
        return Err(Error::source_changed(first.place, "the file has changed"));
    }
    warnings.extend(first.warnings);
    let (mut nodes, mut joined) = (group_nodes(first.groups), Vec::new());
    for ((path, variable), axis) in first.variables.into_iter().zip(axes) {
        let Some(axis) = axis else {
            origin.add_references(&variable.contents);
            let pieces = vec![Piece::whole(variable.contents)];
            let array = FileArray::new(origin.describe_in_file(&path), variable.metadata, None, pieces)?;
            nodes.insert(path, Ok(SourceNode::Array(Arc::new(array))));
            continue;
        };
        joined.push(Joined {
            files,
            path,
            variable,
            axis,
            nth: joined.len(),
            summaries: &summaries,
            segments: &segments,
        });
    }

    let encodings =
        joined.iter().map(|joined| joined.common_encoding(&mut warnings)).collect::<Result<Vec<_>>>()?;
    let is_rebased = encodings.iter().flatten().any(Encoding::is_time);
    for (joined, encoding) in joined.into_iter().zip(encodings) {
        joined.parts().for_each(|part| origin.add_references(&part.contents));
        let array = joined.array(origin.describe_in_file(&joined.path), encoding, is_rebased)?;
        nodes.insert(joined.path, Ok(SourceNode::Array(Arc::new(array))));
    }
    Ok(Tree { nodes, warnings, origin })
}

/// The steps of the join. Where groups have their own coordinates, all must ask for the same.
fn segments(
    files: &Files,
    first: &Opened,
    dimension: &str,
    summaries: &[Summary],
    warnings: &mut Vec<String>,
) -> Result<Vec<Segment>> {
    let indexes = indexes_of(first, dimension);
    if indexes.is_empty() {
        return as_named(files, dimension, summaries);
    }
    let mut by_index = |nth: usize| {
        let labels: Vec<_> = summaries.iter().map(|summary| &summary.labels[nth]).collect();
        Order::new(&labels, indexes[nth])?.segments(files.overlap, warnings)
    };
    let segments = by_index(0)?;
    let cure = "join one group at a time, by naming it after the files or with --vars";
    for (nth, index) in indexes.iter().enumerate().skip(1) {
        if by_index(nth)? != segments {
            return Err(Error::Invalid(format!(
                "{}: {:?} and {index:?} put the files in different orders, or overlap at different steps; {cure}",
                first.place, indexes[0]
            )));
        }
    }
    let is_labelled =
        |path: &str| indexes.iter().any(|index| path.starts_with(&index[..index.len() - dimension.len()]));
    let unlabelled = first.variables.iter().find(|(path, variable)| {
        variable.metadata.dimension_names().contains(&Some(dimension)) && !is_labelled(path)
    });
    let is_whole = |segment: &Segment| segment.steps == (0..summaries[segment.file].length);
    let filled = summaries.iter().filter(|summary| summary.length > 0).count();
    match unlabelled {
        Some((path, _)) if segments.len() != filled || !segments.iter().all(is_whole) => {
            Err(Error::Invalid(format!(
                "{}: {:?} doesn't label the steps of {path:?}, so --overlap can't pick among those; {cure}",
                first.place, indexes[0]
            )))
        }
        _ => Ok(segments),
    }
}

/// The steps of files that have no coordinate, which would show a file that is there twice.
fn as_named(files: &Files, dimension: &str, summaries: &[Summary]) -> Result<Vec<Segment>> {
    let mut seen = BTreeSet::new();
    for (store, key) in &files.places {
        let place = store.describe(key);
        if files.overlap.is_some() {
            return Err(Error::Invalid(format!(
                "{place}: {dimension:?} has no coordinate by which --overlap could tell the steps that repeat; keep \
                 the coordinate, or leave out --overlap"
            )));
        }
        if !seen.insert(store.canonical(key).unwrap_or_else(|| place.clone())) {
            return Err(Error::Invalid(format!(
                "{place} is among the sources twice, and its steps would be too; name it once"
            )));
        }
    }
    Ok((0..summaries.len()).map(|file| Segment { file, steps: 0..summaries[file].length }).collect())
}

/// A warning for each variable whose flags or valid range differ between the files.
fn note_warnings(files: &Files, summaries: &[Summary]) -> Vec<String> {
    let place = |nth: usize| files.places[nth].0.describe(&files.places[nth].1);
    let mut warnings = BTreeMap::new();
    for (nth, summary) in summaries.iter().enumerate() {
        for (path, key) in &summary.differing_notes {
            warnings.entry(path).or_insert_with(|| {
                format!(
                    "{path:?} differs in its {key} between {} and {}, and only that of the join's first file is kept; \
                     check that it holds for all of them",
                    place(0),
                    place(nth)
                )
            });
        }
    }
    warnings.into_values().collect()
}

/// A variable with the dimension.
struct Joined<'a> {
    files: &'a Files,
    path: String,
    /// As the first file of the join has it.
    variable: Variable,
    axis: usize,
    /// Its number among the parts of each summary.
    nth: usize,
    summaries: &'a [Summary],
    segments: &'a [Segment],
}

impl Joined<'_> {
    /// For each segment.
    fn parts(&self) -> impl Iterator<Item = &Part> + Clone {
        self.segments.iter().map(|segment| &self.summaries[segment.file].parts[self.nth])
    }

    fn first(&self) -> &Part {
        &self.summaries[self.segments[0].file].parts[self.nth]
    }

    /// The encoding that all files are converted to; `None` if they have one already.
    fn common_encoding(&self, warnings: &mut Vec<String>) -> Result<Option<Encoding>> {
        let (first, path) = (&self.first().meaning.encoding, &self.path);
        let differences =
            self.parts().filter_map(|part| Some((part, first.difference(&part.meaning.encoding)?)));
        let Some((other, difference)) = differences.clone().next() else { return Ok(None) };
        let both = |other: &Part| format!("{} and {}", self.first().contents.place(), other.contents.place());

        let counts_time = |encoding: &Encoding| encoding.time_units().is_some() || encoding.is_duration();
        if self.parts().all(|part| counts_time(&part.meaning.encoding)) {
            return self.common_time_encoding().map(Some);
        }
        let is_number = |encoding: &Encoding| matches!(encoding.data_type().kind(), 'b' | 'i' | 'u' | 'f');
        let is_beyond_help = |(part, difference): &(&Part, &str)| {
            matches!(*difference, "units" | "calendar")
                || !is_number(first)
                || !is_number(&part.meaning.encoding)
        };
        if let Some((other, difference)) = differences.clone().find(is_beyond_help) {
            let [ours, theirs] = [first, &other.meaning.encoding].map(|encoding| match difference {
                "units" | "calendar" => quoted_units(encoding),
                _ => encoding.data_type().to_string(),
            });
            return Err(Error::Invalid(format!(
                "{path:?} differs in its {difference} between {}, with {ours} and {theirs}, and can't be converted; \
                 mend the files, or leave it out with --drop-vars {path:?}",
                both(other)
            )));
        }
        let data_type = common_type(self.parts().map(|part| &*part.meaning));
        let how = if data_type.kind() == 'f' { "unpacked" } else { "widened" };
        warnings.push(format!(
            "{path:?} differs in its {difference} between {}, so it is {how} to {data_type}",
            both(other)
        ));
        Ok(Some(first.unpacked(data_type)))
    }

    /// The first file's units if they hold every time exactly, and else a wider type or a finer unit.
    fn common_time_encoding(&self) -> Result<Encoding> {
        let parts: Vec<_> = self.parts().collect();
        let stored = for_each_file(&*self.files.places[0].0, parts.len(), |nth| {
            self.read(&self.segments[nth], parts[nth])
        })?;
        let mut common = self.first().meaning.encoding.clone();
        // A later file may need an encoding that an earlier one doesn't fit, so it goes on until none does.
        loop {
            let before = common.clone();
            for (part, stored) in parts.iter().zip(&stored) {
                let widened =
                    part.meaning.encoding.decode_all(stored).and_then(|times| common.widened_for(&times));
                common = widened.map_err(|cause| {
                    let (place, path) = (part.contents.place(), &self.path);
                    Error::Invalid(format!(
                        "{place}: the times of {path:?} can't join those of the other files: {cause}; mend the file, \
                         or leave it out with --drop-vars {path:?}"
                    ))
                })?;
            }
            if common.difference(&before).is_none() {
                return Ok(common);
            }
        }
    }

    /// The stored elements of a segment.
    fn read(&self, segment: &Segment, part: &Part) -> Result<Vec<u8>> {
        let labels = self.summaries[segment.file].labels.iter();
        if let Some(stored) = { labels }.find_map(|labels| labels.stored(&self.path, &segment.steps)) {
            return Ok(stored.to_vec());
        }
        let mut region = Region::whole(part.contents.shape()).to_vec();
        region[self.axis] = segment.steps.clone();
        let mut elements = Vec::new();
        part.contents.read(&region, &part.fill, (&mut elements, &mut Vec::new()), &mut Context::default())?;
        Ok(elements)
    }

    fn array(&self, place: String, encoding: Option<Encoding>, is_rebased: bool) -> Result<FileArray> {
        let length = self.segments.iter().map(|segment| segment.steps.end - segment.steps.start).sum();
        let mut metadata = self.metadata(length, encoding.as_ref())?;
        // Bounds without units take their coordinate's, which may no longer be theirs.
        if is_rebased && encoding.is_none() && self.first().meaning.encoding.is_time() {
            self.first().meaning.encoding.write_attributes(metadata.attributes_mut());
        }
        let (encoding, mut pieces, mut start) = (encoding.map(Arc::new), Vec::new(), 0);
        let mut conversions = BTreeMap::new();
        for (segment, part) in self.segments.iter().zip(self.parts()) {
            let conversion =
                encoding.as_ref().filter(|to| part.meaning.encoding.difference(to).is_some()).map(|to| {
                    let place = join_key(&part.contents.place(), &self.path);
                    let new = || {
                        Arc::new(Conversion { from: Arc::clone(&part.meaning), to: Arc::clone(to), place })
                    };
                    Arc::clone(conversions.entry(segment.file).or_insert_with(new))
                });
            let has_own_fill = conversion.is_some() || *part.fill != *ElementForm::of(&metadata).fill();
            let (contents, steps) = (Arc::clone(&part.contents), segment.steps.clone());
            pieces.push(Piece {
                contents,
                steps,
                start,
                own_fill: has_own_fill.then(|| part.fill.clone()),
                conversion,
            });
            start += segment.steps.end - segment.steps.start;
        }
        FileArray::new(place, metadata, Some(self.axis), pieces)
    }

    fn metadata(&self, length: u64, encoding: Option<&Encoding>) -> Result<ArrayMetadata> {
        let Variable { metadata: first, contents, .. } = &self.variable;
        let mut shape = first.shape().to_vec();
        shape[self.axis] = length;
        let mut names: Vec<_> =
            first.dimension_names().into_iter().map(|name| name.map(str::to_owned)).collect();
        // Only strings may differ in width.
        let last = shape.len() - 1;
        let width = self.parts().map(|part| part.contents.shape()[last]).max().unwrap_or(0);
        if last != self.axis && width > shape[last] {
            shape[last] = width;
            if is_named_by_width(first) {
                names[last] = Some(format!("string{width}"));
            }
        }
        let grid = ChunkGrid::regular(&shape, &contents.default_chunk_shape(&shape))?;
        let Some(encoding) = encoding else {
            return Ok(first.clone().with_grid(grid)?.with_dimension_names(names)?);
        };

        let data_type = encoding.data_type();
        let fill = match encoding.masks().next() {
            Some(mask) => FillValue::from_bytes(mask, data_type)?,
            None if data_type.kind() == 'f' => FillValue::from_json(&"NaN".into(), data_type)?,
            None => FillValue::default_for(data_type),
        };
        let mut codecs = first.chunk_codecs();
        // Blosc's is that of the old type.
        codecs.iter_mut().for_each(|codec| _ = codec.configuration.shift_remove("typesize"));
        let metadata = ArrayMetadata::new(grid, data_type.clone())?.with_codecs(codecs)?;
        let mut metadata = metadata.with_dimension_names(names)?.with_fill_value(fill)?;
        metadata.attributes_mut().clone_from(first.attributes());
        encoding.write_attributes(metadata.attributes_mut());
        // The ends of a range of times count in each file's own units.
        let ranges = self.parts().map(|part| part.meaning.valid_range);
        let range =
            ranges.reduce(ValidRange::union).filter(|_| !encoding.is_time() && !encoding.is_duration());
        range.unwrap_or(ValidRange::OPEN).write(metadata.attributes_mut(), data_type);
        Ok(metadata)
    }
}
