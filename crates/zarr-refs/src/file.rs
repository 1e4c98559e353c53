//! What a file holds, whatever its format.

use std::sync::Arc;

use zarr_array::store::StoreResult;
use zarr_meta::Attributes;

use crate::Variable;
use crate::fault::Result;
use crate::object::{Object, Pages};
use crate::variable::Description;

/// The groups and variables of a file. A path is made of names joined by `/`, and the root's is empty.
#[derive(Debug)]
#[non_exhaustive]
pub struct File {
    /// The path and the attributes of each group. A group comes before those in it.
    pub groups: Vec<(String, Attributes)>,
    /// The path of each variable, and either the variable or why it can't be read. A link that can't be followed
    /// is here too.
    pub variables: Vec<(String, StoreResult<Variable>)>,
    /// What a copy in Zarr can't keep, after the path that it belongs to.
    pub warnings: Vec<(String, String)>,
    /// Until it is dropped, reading a small variable often needs no request.
    _header: Arc<Pages>,
}

impl File {
    /// One with nothing in it yet, which keeps the pages of its header.
    pub(crate) fn empty(header: Arc<Pages>) -> Self {
        Self { groups: Vec::new(), variables: Vec::new(), warnings: Vec::new(), _header: header }
    }

    /// Adds a variable from what a netCDF or HDF5 header says of it.
    pub(crate) fn describe(
        &mut self,
        file: &Object,
        path: String,
        description: Result<Description>,
    ) -> Result<()> {
        let mut warn = |warning| self.warnings.push((path.clone(), warning));
        let variable = description.and_then(|description| Variable::new(description, &mut warn));
        self.add(file, path, variable)
    }

    /// Adds a variable, or the reason why it can't be read. A fault of the whole file is returned.
    pub(crate) fn add(&mut self, file: &Object, path: String, variable: Result<Variable>) -> Result<()> {
        let variable = match variable {
            Err(fault) if !fault.is_local() => return Err(fault),
            other => other.map_err(|fault| fault.in_variable(file.place(), &path)),
        };
        self.variables.push((path, variable));
        Ok(())
    }
}

/// Refuses a name that can't be part of a key, or would hide a metadata document.
pub(crate) fn check_name(name: &str) -> Result<()> {
    // Zarr reserves names that start so, but xarray gives one to each unnamed array, and every reader takes it.
    let checked = if name.starts_with("__") { &name[1..].replace('_', "x") } else { name };
    if name.contains('\0') || zarr_meta::check_node_name(checked).is_err() {
        return Err(crate::fault::unsupported!("Zarr can't hold the name {name:?}"));
    }
    Ok(())
}
