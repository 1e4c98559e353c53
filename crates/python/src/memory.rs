//! The bytes of Python objects, borrowed without a copy.

use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;

use crate::error::{Failure, Result};

/// The contiguous bytes of a Python object, which can't be freed or resized while this lives.
pub(crate) struct Memory(PyBuffer<u8>);

impl FromPyObject<'_, '_> for Memory {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let buffer = PyBuffer::get(&object)?;
        buffer
            .is_c_contiguous()
            .then_some(Self(buffer))
            .ok_or_else(|| PyBufferError::new_err("not contiguous"))
    }
}

impl Memory {
    pub(crate) fn bytes(&self) -> &[u8] {
        match self.0.len_bytes() {
            0 => &[],
            // SAFETY: the exporter keeps `len` contiguous bytes there until the buffer is released. As with
            // NumPy's own functions that release the GIL, callers must not change them meanwhile.
            len => unsafe { std::slice::from_raw_parts(self.0.buf_ptr().cast(), len) },
        }
    }

    pub(crate) fn bytes_mut(&mut self) -> Result<&mut [u8]> {
        match self.0.len_bytes() {
            _ if self.0.readonly() => Err(Failure::invalid("the result's memory is read-only")),
            0 => Ok(&mut []),
            // SAFETY: as in `bytes`, and the package passes only a new array that nobody else has seen.
            len => Ok(unsafe { std::slice::from_raw_parts_mut(self.0.buf_ptr().cast(), len) }),
        }
    }
}
