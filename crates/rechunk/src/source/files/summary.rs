//! Checking that a file belongs with the first, and the little that is kept of it.

use std::sync::Arc;

use zarr_dataset::{Role, Value};
use zarr_meta::{ArrayMetadata, ChunkGrid, DataType, Region};
use zarr_refs::{Contents, Variable, slab_shape};

use super::attributes::{conflict, differing_note};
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
    /// The paths of the coordinates that order the files.
    indexes: Vec<&'a str>,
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
    /// For each coordinate of the dimension.
    pub(super) labels: Vec<Labels>,
    /// Each variable that differs from the first file's in an attribute such as `flag_meanings`, and that attribute.
    pub(super) differing_notes: Vec<(String, &'static str)>,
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
        Ok(Self { first, dimension, indexes: indexes_of(first, dimension), expected })
    }

    /// For each variable, the axis along which it is joined.
    pub(super) fn axes(&self) -> impl Iterator<Item = Option<usize>> {
        self.expected.iter().map(|expected| expected.axis)
    }

    pub(super) fn summarise(&self, file: Opened) -> Result<Summary> {
        self.check_paths(&file)?;
        let (dataset, mut meanings, mut length) = (file.dataset(), Vec::new(), None);
        let mut differing_notes = Vec::new();
        for (((path, variable), wanted), expected) in
            file.variables.iter().zip(self.first.variables.values()).zip(&self.expected)
        {
            self.check_shape(&file, path, wanted, expected.axis)?;
            let own = meaning(&dataset, path, variable);
            if let Some(how) = conflict(variable, wanted) {
                return Err(Error::Invalid(format!(
                    "{path:?} has {how} in {} and {}, so the same element means something else in each; mend the \
                     files, or leave it out with --drop-vars {path:?}",
                    file.place, self.first.place
                )));
            }
            let is_converted = own.encoding.difference(&expected.meaning.encoding).is_some();
            differing_notes
                .extend(differing_note(variable, wanted, is_converted).map(|key| (path.clone(), key)));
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
        let mut labels = Vec::new();
        for &index in &self.indexes {
            let mut joined = file.variables.keys().zip(self.axes()).filter(|(_, axis)| axis.is_some());
            if let Some(nth) = joined.position(|(path, _)| path == index) {
                labels.push(Labels::read(&file, index, Arc::clone(&meanings[nth]))?);
            }
        }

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
            differing_notes,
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
        let padded = usize::from(axis.is_some_and(|axis| is_paddable(ours, theirs, axis)));
        if names[..names.len() - padded] != expected[..expected.len() - padded] {
            let shown =
                |names: Vec<Option<&str>>| format!("{:?}", Vec::from_iter(names.into_iter().flatten()));
            return Err(self.differs(
                file,
                path,
                &format!("the dimensions {} and {}", shown(names), shown(expected)),
            ));
        }
        if (0..names.len() - padded)
            .any(|other| Some(other) != axis && ours.shape()[other] != theirs.shape()[other])
        {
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

/// The paths of a dimension's coordinates of numbers or times, the topmost first: each group may have its own. Names
/// are in order only by chance.
pub(super) fn indexes_of<'a>(file: &'a Opened, dimension: &str) -> Vec<&'a str> {
    let is_index = |(path, variable): &(&String, &Variable)| {
        path.rsplit('/').next() == Some(dimension)
            && variable.metadata.dimension_names() == [Some(dimension)]
            && matches!(variable.metadata.data_type().kind(), 'i' | 'u' | 'f' | 'M' | 'm')
    };
    let mut paths: Vec<_> = file.variables.iter().filter(is_index).map(|(path, _)| path.as_str()).collect();
    paths.sort_by_key(|path| path.len());
    paths
}

/// Whether two variables spell out strings along their last axis, so that zeros can pad the narrower. xarray names that
/// dimension after its length.
fn is_paddable(ours: &ArrayMetadata, theirs: &ArrayMetadata, axis: usize) -> bool {
    let is_text = |array: &ArrayMetadata| {
        *array.data_type() == DataType::NullTerminatedBytes(1)
            && axis + 1 < array.shape().len()
            && array.fill_value().as_bytes().iter().all(|&byte| byte == 0)
    };
    is_text(ours)
        && is_text(theirs)
        && ours.shape().len() == theirs.shape().len()
        && (ours.dimension_names().last() == theirs.dimension_names().last()
            || (is_named_by_width(ours) && is_named_by_width(theirs)))
}

/// Whether the last dimension has a name such as `string6`.
pub(super) fn is_named_by_width(array: &ArrayMetadata) -> bool {
    let name = array.shape().last().map(|width| format!("string{width}"));
    array.dimension_names().last() == Some(&name.as_deref())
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

pub(super) fn values_of(variable: &Variable, meaning: &Meaning, region: &Region) -> Result<Vec<Value>> {
    let (mut elements, mut heap, form) = (Vec::new(), Vec::new(), ElementForm::of(&variable.metadata));
    variable.read(region, &mut elements, &mut heap)?;
    let decode = |element: &[u8]| {
        let item = if form.is_variable { form.value(element, &heap) } else { element };
        // What is no time, such as netCDF's default fill, can still be compared.
        meaning.encoding.decode(item).unwrap_or_else(|_| Value::Bytes(item.to_vec()))
    };
    Ok(elements.chunks(form.size()).map(decode).collect())
}

pub(super) fn is_same(a: &Value, b: &Value) -> bool {
    a == b || a.compare(b).is_some_and(std::cmp::Ordering::is_eq)
}
