//! HDF5, and netCDF-4 within it.
//!
//! hdf5-reader walks the B-trees, heaps and arrays. Object headers, types and layouts are read here, as it drops
//! what decides values (a type's precision and float format, unfiltered edge chunks) and fails a whole object for
//! one attribute that it doesn't know.

mod address;
mod attributes;
mod chunk_index;
mod dataset;
mod datatype;
mod dimensions;
mod header;
mod layout;
mod links;
mod strings;
mod walk;

use std::sync::Arc;

use zarr_array::store::join_key;

pub(crate) use address::Format;
pub(crate) use chunk_index::ChunkIndex;
pub(crate) use strings::read_strings;

use crate::fault::Result;
use crate::file::check_name;
use crate::object::Object;
use crate::reader::Reader;
use crate::{File, References};

/// netCDF puts this before the name of a variable that is named like a dimension, but is not its coordinate.
const NOT_A_COORDINATE: &str = "_nc4_non_coord_";

pub(crate) fn read(
    object: &Arc<Object>,
    reader: Reader<'_>,
    references: &References,
    file: &mut File,
) -> Result<()> {
    let members = walk::members(object, reader, references, file)?;
    let axes = dimensions::name_axes(&members);
    for (member, axes) in members.datasets.into_iter().zip(axes) {
        if member.dataset.scales.is_only_dimension {
            continue;
        }
        let (folder, name) = member.path.rsplit_once('/').unwrap_or(("", &member.path));
        let name =
            name.strip_prefix(NOT_A_COORDINATE).filter(|name| check_name(name).is_ok()).unwrap_or(name);
        let path = join_key(folder, name);
        let description = member.dataset.describe(&path, axes);
        file.describe(object, path, description)?;
    }
    Ok(())
}
