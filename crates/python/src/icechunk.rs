//! Sessions of Icechunk repositories, which are stores.

use std::collections::HashMap;

use grid_introspect::store::StoreErrorKind;
use grid_introspect::{Error, Location, icechunk};
use pyo3::prelude::*;

use crate::error::{Failure, Result};
use crate::store::{Place, Store};
use crate::wait::{self, Effect};

#[pyclass(frozen, module = "zgrid._native")]
pub(crate) struct Icechunk {
    place: grid_introspect::Place,
    #[pyo3(get)]
    snapshot: String,
}

impl Icechunk {
    fn at(place: grid_introspect::Place) -> Option<Self> {
        Some(Self { snapshot: icechunk::version_of(&*place.store)?.snapshot, place })
    }
}

#[pymethods]
impl Icechunk {
    /// The session that a place is in, if it is Icechunk's.
    #[staticmethod]
    fn of(place: &Place) -> Option<Self> {
        Self::at(place.0.clone())
    }

    /// `access` is `read`, `write` or `create`.
    #[staticmethod]
    fn open(
        py: Python<'_>,
        location: String,
        options: HashMap<String, String>,
        reference: Option<String>,
        prefixes: Vec<String>,
        access: String,
    ) -> Result<Option<Self>> {
        let location = Location::new(location).with_options(options.into_iter().collect());
        let location =
            reference.into_iter().fold(location, Location::with_ref).with_allowed_prefixes(prefixes);
        let open = move || match access.as_str() {
            "create" => location.with_new_icechunk().resolve_target(),
            "write" => location.resolve_target(),
            _ => location.resolve(),
        };
        wait::run(py, Effect::Reads, open).map(Self::at)
    }

    fn store(&self) -> Store {
        Store(self.place.store.clone())
    }

    fn commit(&self, py: Python<'_>, message: String) -> Result<Option<String>> {
        let store = self.place.store.clone();
        let conflict_or_other = |error| match error {
            Error::Store(cause) if cause.kind() == StoreErrorKind::Changed => {
                Failure::new("ConflictError", cause)
            }
            other => other.into(),
        };
        wait::run(py, Effect::Writes, move || icechunk::commit(&*store, &message).map_err(conflict_or_other))
    }
}
