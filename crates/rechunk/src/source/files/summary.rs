//! Checking that a file belongs with the first, and the little that is kept of it.

use std::sync::Arc;

use zarr_dataset::{Role, Value};
use zarr_meta::{ChunkGrid, Region};
use zarr_refs::{Contents, Variable, slab_shape};

use super::conversion::Meaning;
use super::opened::Opened;
use super::order::Labels;
use super::origin::Stamp;
use crate::digest::digest;
use crate::source::array::ElementForm;
use crate::{Error, Result};

/// Variables that files must share are compared in slabs of this size.
const COMPARED_BYTES: u64 = 4 << 20;

/// What every file must have, as the one that was named first has it.
pub(super) struct Template<'a> {
    first: &'a Opened,
    dimension: &'a str,
    /// The path of the coordinate that orders the files.
    index: Option<&'a str>,
    /// For each of the first file's variables, in their order.
    expected: Vec<Expected>,
}

struct Expected {
    meaning: Arc<Meaning>,
    /// The axis along which it is joined.
    axis: Option<usize>,
    /// For a variable that every file must have the same, the digest of each slab.
    slabs: Vec<(Region, u64)>,
}

/// What a join keeps of a file.
pub(super) struct Summary {
    pub(super) stamp: Stamp,
    pub(super) length: u64,
    pub(super) labels: Option<Labels>,
    /// The variables with the dimension, in the order of their paths.
    pub(super) parts: Vec<Part>,
    /// What was to be dropped, but is not in this file.
    pub(super) unmatched: Vec<String>,
}

/// One file's part of a joined variable.
pub(super) struct Part {
    pub(super) contents: Arc<Contents>,
    pub(super) meaning: Arc<Meaning>,
    pub(super) fill: Box<[u8]>,
}

impl<'a> Template<'a> {
    pub(super) fn new(first: &'a Opened, dimension: &'a str) -> Result<Self> {
        let (dataset, mut expected) = (first.dataset(), Vec::new());
        for (path, variable) in &first.variables {
            let axis = axis_of(first, path, dimension)?;
            // A grid mapping's value means nothing, and is often never written.
            let is_shared = axis.is_none() && dataset.role(path) != Role::GridMapping;
            let mut slabs = Vec::new();
            for region in slab_regions(variable)?.filter(|_| is_shared) {
                slabs.push((region.clone(), digest_of(variable, &region)?));
            }
            expected.push(Expected { meaning: Arc::new(meaning(&dataset, path, variable)), axis, slabs });
        }
        Ok(Self { first, dimension, index: index_of(first, dimension), expected })
    }

    /// For each variable, the axis along which it is joined.
    pub(super) fn axes(&self) -> impl Iterator<Item = Option<usize>> {
        self.expected.iter().map(|expected| expected.axis)
    }

    pub(super) fn summarise(&self, file: Opened) -> Result<Summary> {
        self.check_paths(&file)?;
        let (dataset, mut meanings, mut length) = (file.dataset(), Vec::new(), None);
        for (((path, variable), wanted), expected) in
            file.variables.iter().zip(self.first.variables.values()).zip(&self.expected)
        {
            self.check_shape(&file, path, wanted, expected.axis)?;
            let own = meaning(&dataset, path, variable);
            let Some(axis) = expected.axis else {
                self.check_values(&file, path, &own, expected)?;
                continue;
            };
            let steps = variable.metadata.shape()[axis];
            if *length.get_or_insert(steps) != steps {
                return Err(Error::Invalid(format!(
                    "{}: {:?} has several lengths in its groups, so the files can't be joined along it; name one group",
                    file.place, self.dimension
                )));
            }
            meanings.push(if own.is_like(&expected.meaning) {
                Arc::clone(&expected.meaning)
            } else {
                Arc::new(own)
            });
        }
        let mut joined = file.variables.keys().zip(self.axes()).filter(|(_, axis)| axis.is_some());
        let labels = match joined.position(|(path, _)| Some(path.as_str()) == self.index) {
            Some(nth) => {
                Some(Labels::read(&file, self.index.unwrap_or_default(), Arc::clone(&meanings[nth]))?)
            }
            None => None,
        };

        let joined = file.variables.into_values().zip(self.axes()).filter(|(_, axis)| axis.is_some());
        let part = |((variable, _), meaning): ((Variable, _), _)| Part {
            fill: ElementForm::of(&variable.metadata).fill().into(),
            contents: Arc::new(variable.contents),
            meaning,
        };
        let parts = joined.zip(meanings).map(part).collect();
        Ok(Summary {
            stamp: file.stamp,
            length: length.unwrap_or(0),
            labels,
            parts,
            unmatched: file.unmatched,
        })
    }

    fn check_paths(&self, file: &Opened) -> Result<()> {
        for (lacking, having) in [(file, self.first), (self.first, file)] {
            let lacked = having.variables.keys().filter(|path| !lacking.variables.contains_key(*path));
            let names = lacked.map(String::as_str).collect::<Vec<_>>().join(",");
            if !names.is_empty() {
                return Err(Error::Invalid(format!(
                    "{} lacks variables that {} has; join only files of one dataset, or leave them out with \
                     --drop-vars {names:?}",
                    lacking.place, having.place
                )));
            }
        }
        Ok(())
    }

    fn check_shape(&self, file: &Opened, path: &str, wanted: &Variable, axis: Option<usize>) -> Result<()> {
        let (ours, theirs) = (&file.variables[path].metadata, &wanted.metadata);
        let (names, expected) = (ours.dimension_names(), theirs.dimension_names());
        if names != expected {
            let shown =
                |names: Vec<Option<&str>>| format!("{:?}", Vec::from_iter(names.into_iter().flatten()));
            return Err(self.differs(
                file,
                path,
                &format!("the dimensions {} and {}", shown(names), shown(expected)),
            ));
        }
        if (0..names.len()).any(|other| Some(other) != axis && ours.shape()[other] != theirs.shape()[other]) {
            return Err(self.differs(
                file,
                path,
                &format!("the shapes {:?} and {:?}", ours.shape(), theirs.shape()),
            ));
        }
        Ok(())
    }

    /// A variable without the dimension is copied once, so it must be the same in every file.
    fn check_values(&self, file: &Opened, path: &str, own: &Meaning, expected: &Expected) -> Result<()> {
        let (ours, theirs) = (&file.variables[path], &self.first.variables[path]);
        let is_alike = own.encoding.difference(&expected.meaning.encoding).is_none();
        for (region, wanted) in &expected.slabs {
            if is_alike && digest_of(ours, region)? == *wanted {
                continue;
            }
            // Other bytes may still be the same values.
            let (found, wanted) =
                (values_of(ours, own, region)?, values_of(theirs, &expected.meaning, region)?);
            if let Some(nth) = (0..found.len()).find(|&nth| !is_same(&found[nth], &wanted[nth])) {
                let how = format!(
                    "{} and {}, though it has no dimension {:?}",
                    found[nth], wanted[nth], self.dimension
                );
                return Err(self.differs(file, path, &how));
            }
        }
        Ok(())
    }

    fn differs(&self, file: &Opened, path: &str, how: &str) -> Error {
        Error::Invalid(format!(
            "{path:?} differs between {} and {}, with {how}; join only files of one grid, or leave it out with \
             --drop-vars {path:?}",
            file.place, self.first.place
        ))
    }
}

/// The one dimension along which two files differ; `None` if they differ along none.
pub(super) fn differing_dimension(first: &Opened, other: &Opened) -> Result<Option<String>> {
    let (ours, theirs) = (first.dataset(), other.dataset());
    let (mut by_labels, mut by_length) = (Vec::new(), Vec::new());
    for dimension in first.dimensions() {
        let labels = |file: &Opened, dataset: &zarr_dataset::Dataset<'_>, path: &str| {
            let variable = &file.variables[path];
            values_of(variable, &meaning(dataset, path, variable), &Region::whole(variable.metadata.shape()))
        };
        if let Some(path) = index_of(first, dimension).filter(|path| other.variables.contains_key(*path)) {
            let (a, b) = (labels(first, &ours, path)?, labels(other, &theirs, path)?);
            if a.len() != b.len() || a.iter().zip(&b).any(|(a, b)| !is_same(a, b)) {
                by_labels.push(dimension);
            }
        } else if length_of(other, dimension)
            .is_some_and(|length| Some(length) != length_of(first, dimension))
        {
            by_length.push(dimension);
        }
    }
    let both = format!("{} and {}", first.place, other.place);
    match (&by_labels[..], &by_length[..]) {
        ([], []) => Ok(None),
        ([only], _) => Ok(Some((*only).to_owned())),
        ([], [dimension, ..]) => Err(Error::Invalid(format!(
            "{both} differ along {dimension:?}, which has no coordinate to order them by; with --concat {dimension:?} \
             they are joined in the order in which they are named"
        ))),
        (several, _) => Err(Error::Invalid(format!(
            "{both} differ in the coordinates {several:?}, and files are joined along one; join only files of one \
             grid, or name the dimension with --concat and leave the other coordinates out with --drop-vars"
        ))),
    }
}

/// The path of a dimension's coordinate, if it has one of numbers or times. Names are in order only by chance.
fn index_of<'a>(file: &'a Opened, dimension: &str) -> Option<&'a str> {
    let is_index = |(path, variable): &(&String, &Variable)| {
        path.rsplit('/').next() == Some(dimension)
            && variable.metadata.dimension_names() == [Some(dimension)]
            && matches!(variable.metadata.data_type().kind(), 'i' | 'u' | 'f' | 'M' | 'm')
    };
    file.variables.iter().filter(is_index).map(|(path, _)| path.as_str()).min_by_key(|path| path.len())
}

fn length_of(file: &Opened, dimension: &str) -> Option<u64> {
    file.variables.values().find_map(|Variable { metadata, .. }| {
        Some(metadata.shape()[metadata.dimension_names().iter().position(|name| *name == Some(dimension))?])
    })
}

fn axis_of(file: &Opened, path: &str, dimension: &str) -> Result<Option<usize>> {
    let names = file.variables[path].metadata.dimension_names();
    let mut axes = (0..names.len()).filter(|&axis| names[axis] == Some(dimension));
    match (axes.next(), axes.next()) {
        (axis, None) => Ok(axis),
        _ => Err(Error::Invalid(format!(
            "{}: {path:?} has the dimension {dimension:?} twice, so it can't be joined along it; leave it out with \
             --drop-vars {path:?}",
            file.place
        ))),
    }
}

pub(super) fn meaning(dataset: &zarr_dataset::Dataset<'_>, path: &str, variable: &Variable) -> Meaning {
    let encoding = dataset.encoding(path).unwrap_or_else(|| zarr_dataset::Encoding::of(&variable.metadata));
    Meaning::new(encoding, variable.metadata.attributes(), &variable.float32_attributes)
}

/// Slabs that cover a variable, each at least as large as its chunks.
fn slab_regions(variable: &Variable) -> Result<impl Iterator<Item = Region>> {
    let (shape, item_size) = (variable.metadata.shape(), variable.contents.item_size());
    let chunk_bytes =
        variable.contents.chunk_shape().map_or(0, |chunk| chunk.iter().product::<u64>() * item_size as u64);
    let grid = ChunkGrid::regular(shape, &slab_shape(shape, item_size, COMPARED_BYTES.max(chunk_bytes)))?;
    Ok(grid.chunks_in(&Region::whole(shape)).filter_map(move |chunk| grid.chunk_region(&chunk)))
}

fn digest_of(variable: &Variable, region: &Region) -> Result<u64> {
    let (mut elements, mut heap) = (Vec::new(), Vec::new());
    variable.read(region, &mut elements, &mut heap)?;
    Ok(digest([elements, heap]))
}

fn values_of(variable: &Variable, meaning: &Meaning, region: &Region) -> Result<Vec<Value>> {
    let (mut elements, mut heap, form) = (Vec::new(), Vec::new(), ElementForm::of(&variable.metadata));
    variable.read(region, &mut elements, &mut heap)?;
    let decode = |element: &[u8]| {
        let item = if form.is_variable { form.value(element, &heap) } else { element };
        // What is no time, such as netCDF's default fill, can still be compared.
        meaning.encoding.decode(item).unwrap_or_else(|_| Value::Bytes(item.to_vec()))
    };
    Ok(elements.chunks(form.size()).map(decode).collect())
}

fn is_same(a: &Value, b: &Value) -> bool {
    a == b || a.compare(b).is_some_and(std::cmp::Ordering::is_eq)
}
