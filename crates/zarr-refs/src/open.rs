//! Opening a file of any format.

use std::sync::Arc;

use zarr_array::store::{Store, StoreResult};

use crate::fault::Result;
use crate::object::Object;
use crate::reader::Reader;
use crate::signature::{Format, recognise};
use crate::{File, References, hdf5, kerchunk, netcdf3};

impl File {
    /// Reads the header of the file at `key`.
    ///
    /// # Errors
    /// If the store fails, or the file is missing, of another format, cut off, damaged or past a limit.
    pub fn open(store: Arc<dyn Store>, key: &str, references: &References) -> StoreResult<Self> {
        let object = Object::new(store, key);
        Self::read(&object, references).map_err(|fault| fault.in_file(object.place()))
    }

    fn read(object: &Arc<Object>, references: &References) -> Result<Self> {
        let pages = object.header_pages();
        let reader = Reader::new(object, Arc::clone(&pages))?;
        let mut file = Self::empty(pages);
        match recognise(&reader)? {
            Format::NetCdf3 => netcdf3::read(object, &reader, &mut file)?,
            Format::Hdf5 => hdf5::read(object, reader, references, &mut file)?,
            Format::Kerchunk => kerchunk::read(object, &reader, references, &mut file)?,
        }
        Ok(file)
    }
}
