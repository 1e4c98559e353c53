//! `zstd`. Every call takes a whole chunk, so the output is the window and no frame can demand more.

#[cfg(target_arch = "x86_64")]
mod numeric;

use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use zstd_sys::ZSTD_cParameter::{ZSTD_c_checksumFlag, ZSTD_c_compressionLevel};
use zstd_sys::{self as sys, ZSTD_CCtx, ZSTD_DCtx, ZSTD_ErrorCode};

use crate::context::{CodecState, out_of_memory, reserve};
use crate::error::{corrupt, limit};
use crate::input::Input;
use crate::settings::Settings;
use crate::{Codec, Context, EncodedLen, Error, Result};

#[derive(Debug, Clone, Copy)]
pub(crate) struct Zstd {
    level: i32,
    checksum: bool,
    /// The size of the input's numbers if it may go to our own encoder, or else 0.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    number_size: usize,
}

impl Zstd {
    pub(crate) fn new(level: i32) -> Self {
        Self { level, checksum: false, number_size: 0 }
    }
}

pub(crate) fn create(settings: Settings<'_>, input: &mut Input) -> Result<Box<dyn Codec>> {
    // numcodecs stores any level, and the library clamps it.
    let level = settings.integer("level", Some(0), i32::MIN.into()..=i32::MAX.into())?;
    let (level, checksum) = (level.clamp(-131_072, 22) as i32, settings.flag("checksum")?);
    let is_numeric =
        input.is_plain && "iuf".contains(input.data_type.kind()) && matches!(level, 0 | 3) && !checksum;
    let number_size = input.data_type.size().filter(|_| is_numeric).unwrap_or(0);
    Ok(Box::new(Zstd { level, checksum, number_size }))
}

impl Codec for Zstd {
    fn encoded_len(&self, decoded_len: u64) -> EncodedLen {
        // ZSTD_COMPRESSBOUND, with its margin for small inputs at its largest.
        EncodedLen::AtMost(decoded_len.saturating_add((decoded_len >> 8) + 64))
    }

    fn encode(&self, decoded: &[u8], out: &mut Vec<u8>, cx: &mut Context) -> Result<()> {
        reserve(out, self.encoded_len(decoded.len() as u64).bound())?;
        let len = cx.state::<State>().compress(*self, decoded, out.spare_capacity_mut())?;
        let len = len.ok_or_else(|| limit!("zstd passed its own bound on the size"))?;
        // SAFETY: that many bytes of the spare room were written.
        unsafe { out.set_len(out.len() + len) };
        Ok(())
    }

    fn decode(&self, encoded: &[u8], out: &mut [u8], cx: &mut Context) -> Result<Option<usize>> {
        cx.state::<State>().decompress(encoded, out)
    }

    fn settled_len(&self, _: &[u8], room: usize) -> usize {
        // `ZSTD_decompressFrame` writes block after block, and stops in the one that doesn't fit.
        room.saturating_sub(sys::ZSTD_BLOCKSIZE_MAX as usize)
    }

    fn inspect(&self, encoded: &[u8]) -> Result<Option<u64>> {
        let (mut rest, mut total) = (encoded, Some(0u64));
        loop {
            // SAFETY: both only read `rest`.
            let (len, content) = unsafe {
                let (at, len) = (rest.as_ptr().cast(), rest.len());
                (sys::ZSTD_findFrameCompressedSize(at, len), sys::ZSTD_getFrameContentSize(at, len))
            };
            rest = outcome(len).ok().and_then(|len| rest.get(len..)).ok_or_else(|| damaged(len))?;
            // The two highest values mean "not stated" and "error".
            total = total.filter(|_| content < u64::MAX - 1).map(|total| total.saturating_add(content));
            if rest.is_empty() {
                return Ok(total);
            }
        }
    }

    fn decode_memory(&self, _: u64) -> u64 {
        // SAFETY: it takes no arguments.
        unsafe { sys::ZSTD_estimateDCtxSize() as u64 }
    }

    fn encode_memory(&self, decoded_len: u64) -> u64 {
        // zstd has other tables for inputs up to each of these sizes, and they may ask for more.
        let sizes = [16 << 10, 128 << 10, 256 << 10, u64::MAX - 1].map(|step| decoded_len.clamp(1, step));
        let estimate = |size| {
            // SAFETY: both are functions of plain numbers.
            unsafe {
                sys::ZSTD_estimateCCtxSize_usingCParams(sys::ZSTD_getCParams(self.level, size, 0)) as u64
            }
        };
        let library = sizes.into_iter().map(estimate).max().unwrap_or(0);
        #[cfg(target_arch = "x86_64")]
        if numeric::Encoder::considers(self.number_size, decoded_len) {
            return library + numeric::Encoder::BYTES;
        }
        library
    }
}

/// The library's contexts, made on first use.
#[derive(Default)]
pub(crate) struct State {
    compressor: Option<NonNull<ZSTD_CCtx>>,
    decompressor: Option<NonNull<ZSTD_DCtx>>,
    #[cfg(target_arch = "x86_64")]
    numeric: Option<numeric::Encoder>,
}

// SAFETY: a context belongs to no thread, and `&self` only reads its size.
unsafe impl Send for State {}
// SAFETY: as above.
unsafe impl Sync for State {}

impl State {
    /// Writes one frame that states its size; `None` if it doesn't fit.
    pub(crate) fn compress(
        &mut self,
        settings: Zstd,
        plain: &[u8],
        out: &mut [MaybeUninit<u8>],
    ) -> Result<Option<usize>> {
        #[cfg(target_arch = "x86_64")]
        if numeric::Encoder::considers(settings.number_size, plain.len() as u64)
            && let encoder = self.numeric.get_or_insert_with(numeric::Encoder::new)
            && let Some(len) = encoder.compress(plain, settings.number_size, out)
        {
            return Ok(Some(len));
        }
        // SAFETY: it takes no arguments.
        self.compressor = self.compressor.or_else(|| NonNull::new(unsafe { sys::ZSTD_createCCtx() }));
        let no_memory = || out_of_memory(settings.encode_memory(plain.len() as u64));
        let context = self.compressor.ok_or_else(no_memory)?.as_ptr();
        // SAFETY: the context is live and ours, and each pointer goes with its slice's length.
        let code = unsafe {
            sys::ZSTD_CCtx_reset(context, sys::ZSTD_ResetDirective::ZSTD_reset_session_only);
            sys::ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, settings.level);
            sys::ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, settings.checksum.into());
            sys::ZSTD_compress2(
                context,
                out.as_mut_ptr().cast(),
                out.len(),
                plain.as_ptr().cast(),
                plain.len(),
            )
        };
        match outcome(code) {
            Ok(len) => Ok(Some(len)),
            Err(ZSTD_ErrorCode::ZSTD_error_dstSize_tooSmall) => Ok(None),
            Err(ZSTD_ErrorCode::ZSTD_error_memory_allocation) => Err(no_memory()),
            Err(_) => Err(limit!("zstd can't compress it: {}", reason(code))),
        }
    }

    /// Decodes any number of frames; `None` if they don't fit.
    pub(crate) fn decompress(&mut self, encoded: &[u8], out: &mut [u8]) -> Result<Option<usize>> {
        // SAFETY: it takes no arguments.
        self.decompressor = self.decompressor.or_else(|| NonNull::new(unsafe { sys::ZSTD_createDCtx() }));
        let context = self.decompressor.ok_or_else(|| out_of_memory(1 << 17))?.as_ptr();
        // SAFETY: the context is live and ours, and each pointer goes with its slice's length.
        let code = unsafe {
            let (from, to) = (encoded.as_ptr().cast(), out.as_mut_ptr().cast());
            sys::ZSTD_decompressDCtx(context, to, out.len(), from, encoded.len())
        };
        match outcome(code) {
            Ok(len) => Ok(Some(len)),
            Err(ZSTD_ErrorCode::ZSTD_error_dstSize_tooSmall) => Ok(None),
            Err(_) => Err(damaged(code)),
        }
    }
}

impl CodecState for State {
    fn held(&self) -> u64 {
        // SAFETY: the contexts are live.
        let library = unsafe {
            let compressor = self.compressor.map_or(0, |context| sys::ZSTD_sizeof_CCtx(context.as_ptr()));
            compressor + self.decompressor.map_or(0, |context| sys::ZSTD_sizeof_DCtx(context.as_ptr()))
        } as u64;
        #[cfg(target_arch = "x86_64")]
        if self.numeric.is_some() {
            return library + numeric::Encoder::BYTES;
        }
        library
    }
}

impl Drop for State {
    fn drop(&mut self) {
        // SAFETY: the contexts are live, and not used again.
        unsafe {
            self.compressor.map(|context| sys::ZSTD_freeCCtx(context.as_ptr()));
            self.decompressor.map(|context| sys::ZSTD_freeDCtx(context.as_ptr()));
        }
    }
}

fn outcome(code: usize) -> Result<usize, ZSTD_ErrorCode> {
    // SAFETY: a function of a plain number, which the library returned.
    match unsafe { sys::ZSTD_getErrorCode(code) } {
        ZSTD_ErrorCode::ZSTD_error_no_error => Ok(code),
        error => Err(error),
    }
}

fn reason(code: usize) -> String {
    // SAFETY: the library returns a static C string for every code.
    unsafe { CStr::from_ptr(sys::ZSTD_getErrorName(code)) }.to_string_lossy().to_lowercase()
}

fn damaged(code: usize) -> Error {
    match outcome(code) {
        Err(ZSTD_ErrorCode::ZSTD_error_srcSize_wrong) => {
            corrupt!("its zstd data is cut short, or has stray bytes")
        }
        _ => corrupt!("its zstd data is damaged: {}", reason(code)),
    }
}
