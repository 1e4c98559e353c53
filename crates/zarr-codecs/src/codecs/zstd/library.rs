//! The zstd library's contexts, and the ways in which it can search for matches.

use zstd_safe::zstd_sys::{self as sys, ZSTD_ErrorCode, ZSTD_compressionParameters};
use zstd_safe::{CCtx, CParameter, DCtx, ResetDirective, Strategy, WriteBuf, is_error_kind};

use crate::context::{CodecState, out_of_memory};
use crate::error::{corrupt, limit};
use crate::{Error, Result};

/// A level, and those of its settings that are replaced.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Search {
    pub(super) level: i32,
    pub(super) strategy: Option<Strategy>,
    /// The logarithm of the number of earlier places that are tried for each match.
    pub(super) tries_log: Option<u32>,
    pub(super) least_match: Option<u32>,
    pub(super) enough_match: Option<u32>,
}

impl Search {
    pub(crate) fn of_level(level: i32) -> Self {
        Self { level, ..Self::default() }
    }

    /// The same search for input of any length as the level makes in `len` bytes.
    pub(super) fn as_for_len(level: i32, len: usize) -> Self {
        let all = parameters(level, len as u64);
        Self {
            level,
            strategy: Some(all.strategy),
            tries_log: Some(all.searchLog),
            least_match: Some(all.minMatch),
            enough_match: Some(all.targetLength),
        }
    }
}

// zstd-safe lacks the three functions that follow, without which memory can't be planned.

fn parameters(level: i32, len: u64) -> ZSTD_compressionParameters {
    // SAFETY: a function of plain numbers.
    unsafe { sys::ZSTD_getCParams(level, len, 0) }
}

pub(crate) fn compressor_bytes(level: i32, len: u64) -> u64 {
    // zstd has other tables for inputs up to each of these sizes, and they may ask for more.
    let lens = [16 << 10, 128 << 10, 256 << 10, u64::MAX - 1].map(|step| len.clamp(1, step));
    // SAFETY: a function of plain numbers.
    let estimate = |len| unsafe { sys::ZSTD_estimateCCtxSize_usingCParams(parameters(level, len)) as u64 };
    lens.into_iter().map(estimate).max().unwrap_or(0)
}

pub(crate) fn decompressor_bytes() -> u64 {
    // SAFETY: it takes no arguments.
    unsafe { sys::ZSTD_estimateDCtxSize() as u64 }
}

/// The contexts, made on first use.
#[derive(Default)]
pub(crate) struct Library {
    compressor: Option<CCtx<'static>>,
    decompressor: Option<DCtx<'static>>,
}

// Each call starts from a reset context, so a panic leaves nothing half done.
impl std::panic::UnwindSafe for Library {}
impl std::panic::RefUnwindSafe for Library {}

impl Library {
    /// Writes one frame that states its size; `None` if it doesn't fit.
    pub(crate) fn compress(
        &mut self,
        search: Search,
        has_checksum: bool,
        plain: &[u8],
        out: &mut (impl WriteBuf + ?Sized),
    ) -> Result<Option<usize>> {
        let no_memory = || out_of_memory(compressor_bytes(search.level, plain.len() as u64));
        self.compressor = self.compressor.take().or_else(CCtx::try_create);
        let context = self.compressor.as_mut().ok_or_else(no_memory)?;
        let settings = [
            Some(CParameter::CompressionLevel(search.level)),
            Some(CParameter::ChecksumFlag(has_checksum)),
            search.strategy.map(CParameter::Strategy),
            search.tries_log.map(CParameter::SearchLog),
            search.least_match.map(CParameter::MinMatch),
            search.enough_match.map(CParameter::TargetLength),
        ];
        let compress = || {
            context.reset(ResetDirective::SessionAndParameters)?;
            for setting in settings.into_iter().flatten() {
                context.set_parameter(setting)?;
            }
            context.compress2(out, plain)
        };
        match { compress }() {
            Ok(len) => Ok(Some(len)),
            Err(code) if is_error_kind(code, ZSTD_ErrorCode::ZSTD_error_dstSize_tooSmall) => Ok(None),
            Err(code) if is_error_kind(code, ZSTD_ErrorCode::ZSTD_error_memory_allocation) => {
                Err(no_memory())
            }
            Err(code) => Err(limit!("zstd can't compress it: {}", reason(code))),
        }
    }

    /// Decodes any number of frames; `None` if they don't fit.
    pub(crate) fn decompress(&mut self, encoded: &[u8], out: &mut [u8]) -> Result<Option<usize>> {
        self.decompressor = self.decompressor.take().or_else(DCtx::try_create);
        let context = self.decompressor.as_mut().ok_or_else(|| out_of_memory(decompressor_bytes()))?;
        match context.decompress(out, encoded) {
            Ok(len) => Ok(Some(len)),
            Err(code) if is_error_kind(code, ZSTD_ErrorCode::ZSTD_error_dstSize_tooSmall) => Ok(None),
            Err(code) => Err(damaged(code)),
        }
    }
}

impl CodecState for Library {
    fn held(&self) -> u64 {
        let compressor = self.compressor.as_ref().map_or(0, CCtx::sizeof);
        (compressor + self.decompressor.as_ref().map_or(0, DCtx::sizeof)) as u64
    }
}

fn reason(code: usize) -> String {
    zstd_safe::get_error_name(code).to_lowercase()
}

pub(super) fn damaged(code: usize) -> Error {
    if is_error_kind(code, ZSTD_ErrorCode::ZSTD_error_srcSize_wrong) {
        corrupt!("its zstd data is cut short, or has stray bytes")
    } else {
        corrupt!("its zstd data is damaged: {}", reason(code))
    }
}
