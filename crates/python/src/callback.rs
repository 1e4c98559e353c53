//! Calls from the engine's threads into Python, and the way back for their exceptions.

use std::error::Error;
use std::fmt;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

/// An exception on its way through the engine's errors. Showing it needs no GIL.
#[derive(Debug)]
pub(crate) struct Raised {
    exception: PyErr,
    text: String,
}

impl Raised {
    /// The exception that caused an error, if one did.
    pub(crate) fn behind(error: &(dyn Error + 'static)) -> Option<PyErr> {
        let mut causes = std::iter::successors(Some(error), |&error| error.source());
        let raised = causes.find_map(|cause| cause.downcast_ref::<Self>())?;
        Python::try_attach(|py| raised.exception.clone_ref(py))
    }
}

impl fmt::Display for Raised {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Error for Raised {}

/// Runs `work` with the GIL. A read that Ctrl-C has left behind may get here while Python exits.
pub(crate) fn call<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T, Raised> {
    const EXITING: &str = "Python is exiting";
    let outcome = Python::try_attach(|py| {
        work(py).map_err(|exception| Raised { text: exception.to_string(), exception })
    });
    outcome
        .unwrap_or_else(|| Err(Raised { exception: PyRuntimeError::new_err(EXITING), text: EXITING.into() }))
}
