//! What `--select` and `--sel` take of each array.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use zarr_array::Selection;
use zarr_dataset::ome::Images;
use zarr_dataset::{Dataset, Encoding};
use zarr_meta::{ArrayMetadata, Region, text};

use super::labels::{self, Kind};
use super::meaning::{self, Sources};
use super::options::Options;
use super::sel::Term;
use super::{images, values};
use crate::source::Origin;
use crate::{Error, Result};

/// What is copied of one array.
pub(super) struct Picks {
    /// The box. On an axis with a list, it is all of that axis.
    pub(super) region: Region,
    /// The axes of which more than one run is picked, and those runs.
    pub(super) lists: Vec<(usize, Vec<Range<u64>>)>,
}

pub(super) struct Picker<'a> {
    dataset: &'a Dataset<'a>,
    images: &'a Images,
    sources: &'a Sources,
    origin: &'a dyn Origin,
    options: &'a Options,
    is_group: bool,
    /// The runs that are picked of each index coordinate.
    found: BTreeMap<&'a str, Vec<Range<u64>>>,
}

impl<'a> Picker<'a> {
    pub(super) fn new(
        dataset: &'a Dataset<'a>,
        images: &'a Images,
        sources: &'a Sources,
        origin: &'a dyn Origin,
        options: &'a Options,
    ) -> Result<Self> {
        let (is_group, selection, place) =
            (dataset.array("").is_none(), &options.selection, origin.describe(""));
        let problem = |problem: String| Err(Error::Invalid(format!("{place}: {problem}")));
        let labelled = Vec::from_iter(options.shaping.sel.0.iter().map(|(name, _)| name.as_str()));
        // A selection in a group goes by names, and a misspelt one would otherwise select everything.
        let mut named = labelled.iter().copied().chain(selection.dimensions().filter(|_| is_group));
        named.try_for_each(|name| check_dimension(name, dataset, &place))?;
        if is_group && selection.clone().restricted_to(&[]) != Selection::all() {
            return problem("in a group, select by dimension name, as in time=0:24".into());
        }
        for (nth, name) in labelled.iter().enumerate() {
            if selection.dimensions().any(|other| other == *name) {
                return problem(format!("{name:?} is in both --sel and --select; give it to one of them"));
            } else if labelled[..nth].contains(name) {
                return problem(format!("the --sel names {name:?} twice; join its labels with +"));
            }
        }
        Ok(Self { dataset, images, sources, origin, options, is_group, found: BTreeMap::new() })
    }

    pub(super) fn picks(&mut self, path: &str, array: &ArrayMetadata) -> Result<Picks> {
        let (names, place, options) = (array.dimension_names(), self.origin.describe(path), self.options);
        let selection = options.selection.clone();
        let selection = if self.is_group { selection.restricted_to(&names) } else { selection };
        let selected =
            selection.resolve(array).map_err(|cause| Error::Invalid(format!("{place}: {cause}")))?;
        let problem = "a rechunk copies one box; select ranges without steps, lists or masks";
        let mut region = selected.as_region().ok_or_else(|| Error::Invalid(format!("{place}: {problem}")))?;
        let mut lists = Vec::new();
        for (dimension, terms) in &options.shaping.sel.0 {
            for axis in (0..names.len()).filter(|&axis| names[axis] == Some(dimension)) {
                let runs = self.runs(path, (dimension, array.shape()[axis]), terms)?;
                match &runs[..] {
                    [only] => region[axis] = only.clone(),
                    _ => lists.push((axis, runs)),
                }
            }
        }
        Ok(Picks { region, lists })
    }

    /// The indices that some terms pick along a dimension of the array at `path`.
    fn runs(
        &mut self,
        path: &str,
        (dimension, length): (&str, u64),
        terms: &[Term],
    ) -> Result<Vec<Range<u64>>> {
        let place = self.origin.describe(path);
        if let Some(positions) = self.images.positions(path, dimension) {
            let runs = images::runs(&positions, length, terms);
            return runs.map_err(|problem| Error::Invalid(format!("{place}: on {dimension:?}, {problem}")));
        }
        let index = self.dataset.index(path, dimension);
        let Some((index, source)) =
            index.and_then(|index| Some((index, meaning::array(self.sources, index)?)))
        else {
            let cure = if self.is_group { "" } else { "give its group with --vars, or " };
            return Err(Error::Invalid(format!(
                "{place}: no coordinate has labels for {dimension:?}; {cure}pick by position with --select"
            )));
        };
        let (index_place, count) = (self.origin.describe(index), source.metadata().shape()[0]);
        if count != length {
            return Err(Error::Invalid(format!(
                "{place} is {length} long on {dimension:?}, but {index_place} has {count} labels; leave it out \
                 with --drop-vars"
            )));
        }
        if let Some(runs) = self.found.get(index) {
            return Ok(runs.clone());
        }
        let encoding = self.dataset.encoding(index).unwrap_or_else(|| Encoding::of(source.metadata()));
        let wrong = |problem: String| Error::Invalid(format!("{index_place}: {problem}"));
        encoding.check().map_err(|cause| wrong(format!("{cause}; pick by position with --select")))?;
        let runs =
            labels::find(terms, &Kind::of(&encoding), values::labels(source, &encoding)?)?.map_err(wrong)?;
        self.found.insert(index, runs.clone());
        Ok(runs)
    }
}

/// What is copied of each level of each image, by path. Only the finest is picked from, and the others follow.
pub(super) fn of_images(
    images: &Images,
    dataset: &Dataset<'_>,
    picker: &mut Picker<'_>,
) -> Result<HashMap<String, Picks>> {
    let mut lists = HashMap::new();
    let boxes = images.boxes(|finest| {
        let Some(array) = dataset.array(finest) else { return Ok(Region::whole(&[])) };
        let picks = picker.picks(finest, array)?;
        let named = picks
            .lists
            .into_iter()
            .map(|(axis, runs)| (array.dimension_names()[axis], array.shape()[axis], runs));
        lists.insert(finest.to_owned(), Vec::from_iter(named));
        Ok::<_, crate::Error>(picks.region)
    })?;
    let mut all = HashMap::new();
    for image in images.all() {
        let picked = image.labelled.map_or(image, |labelled| &images.all()[labelled]).finest();
        for path in image.coarser().chain([image.finest()]) {
            let Some(array) = dataset.array(path) else { continue };
            // Only channels are listed, and labels may have one for all of them.
            let own = lists.get(picked).into_iter().flatten().filter_map(|(name, length, runs)| {
                let axis = array.dimension_names().iter().position(|own| own == name)?;
                (array.shape()[axis] == *length).then(|| (axis, runs.clone()))
            });
            all.insert(path.to_owned(), Picks { region: boxes[path].clone(), lists: own.collect() });
        }
    }
    Ok(all)
}

/// Fails unless some array has a dimension of this name.
pub(super) fn check_dimension(name: &str, dataset: &Dataset<'_>, place: &str) -> Result<()> {
    let mut known = Vec::from_iter(dataset.arrays().flat_map(|(_, array)| array.dimension_names()).flatten());
    known.sort_unstable();
    known.dedup();
    let hint = match text::closest(name, known.iter().copied()) {
        _ if known.contains(&name) => return Ok(()),
        Some(near) => format!("; did you mean {near:?}?"),
        None if known.is_empty() => String::new(),
        None => format!("; the dimensions are {:?}", &known[..known.len().min(20)]),
    };
    Err(Error::Invalid(format!("{place}: no array has a dimension {name:?}{hint}")))
}

/// What to say of a `--select` that leaves nothing of an axis. Scripts count on it being no error.
pub(super) fn emptied(array: &ArrayMetadata, region: &Region) -> Option<String> {
    let axis = (0..region.len()).find(|&axis| region[axis].is_empty() && array.shape()[axis] > 0)?;
    let name = array.dimension_names()[axis].map_or(format!("axis {axis}"), |name| format!("{name:?}"));
    Some(format!(
        "the --select picks nothing of {name}, which has the positions 0:{}, so the copy is empty; to pick by \
         labels, use --sel",
        array.shape()[axis]
    ))
}
