//! Addresses within a file.

use hdf5_reader::io::Cursor;

use crate::fault::Result;

/// What is needed to follow an address in a file.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Format {
    /// Addresses count from here, past the user block.
    pub(super) base: u64,
    pub(super) offset_size: u8,
    pub(super) length_size: u8,
}

impl Format {
    /// `None` for the address of what was never stored.
    pub(super) fn defined(self, address: u64) -> Option<u64> {
        (!Cursor::is_undefined_offset(address, self.offset_size)).then_some(address)
    }

    pub(super) fn address(self, cursor: &mut Cursor<'_>) -> Result<Option<u64>> {
        Ok(self.defined(cursor.read_offset(self.offset_size)?))
    }
}
