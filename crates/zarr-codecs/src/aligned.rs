//! Lending bytes as numbers to libraries that want them so. Bytes that aren't aligned are copied.

use bytemuck::Pod;

use crate::context::SLICE_SLACK;
use crate::{Context, Result};

/// The most that a [`Context`] takes for `len` bytes.
pub(crate) fn memory(len: u64) -> u64 {
    len.saturating_add(SLICE_SLACK)
}

/// Lends the numbers in `bytes`, which must hold whole ones.
pub(crate) fn read<N: Pod, T>(
    bytes: &[u8],
    cx: &mut Context,
    work: impl FnOnce(&[N]) -> Result<T>,
) -> Result<T> {
    if let Ok(numbers) = bytemuck::try_cast_slice(bytes) {
        return work(numbers);
    }
    cx.with_slice(bytes.len() as u64, |copy, _| {
        copy.copy_from_slice(bytes);
        work(bytemuck::cast_slice(copy))
    })
}

/// Lends numbers to be written, which end up in `bytes`. It must have room for whole ones.
pub(crate) fn write<N: Pod, T>(
    bytes: &mut [u8],
    cx: &mut Context,
    work: impl FnOnce(&mut [N]) -> Result<T>,
) -> Result<T> {
    if let Ok(numbers) = bytemuck::try_cast_slice_mut(bytes) {
        return work(numbers);
    }
    cx.with_slice(bytes.len() as u64, |copy, _| {
        let result = work(bytemuck::cast_slice_mut(copy))?;
        bytes.copy_from_slice(copy);
        Ok(result)
    })
}
