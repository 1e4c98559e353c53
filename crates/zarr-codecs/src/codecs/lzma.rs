//! numcodecs' `lzma`: xz, the older .lzma, or a raw stream, with the settings of Python's `lzma` module.

use std::ffi::c_void;
use std::{mem, ptr};

use liblzma_sys as sys;
use zarr_meta::CodecSpec;

use crate::context::{append, out_of_memory};
use crate::error::{corrupt, invalid, limit};
use crate::input::Input;
use crate::settings::Settings;
use crate::{Codec, Context, EncodedLen, Result};

/// The dictionary of preset 9. A header may ask for more only if the configuration does.
const USUAL_DICTIONARY: u64 = 64 << 20;
/// Above what a coder takes beside its filters' own state.
const OVERHEAD: u64 = 1 << 20;
const DELTA: u64 = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Format {
    Xz,
    Alone,
    Raw,
}

#[derive(Debug)]
struct Lzma {
    format: Format,
    check: sys::lzma_check,
    filters: Vec<Filter>,
}

/// A filter's id, and those of its options that are set.
#[derive(Debug)]
struct Filter {
    id: u64,
    options: [Option<u32>; OPTIONS.len()],
}

const OPTIONS: [&str; 11] =
    ["preset", "dict_size", "lc", "lp", "pb", "mode", "nice_len", "mf", "depth", "dist", "start_offset"];

pub(crate) fn create(settings: Settings<'_>, _: &mut Input) -> Result<Box<dyn Codec>> {
    let format = [Format::Xz, Format::Xz, Format::Alone, Format::Raw]
        [settings.integer("format", Some(1), 0..=3)? as usize];
    let filter = |settings: Settings<'_>, id| {
        let mut options = [None; OPTIONS.len()];
        for (option, name) in options.iter_mut().zip(OPTIONS).filter(|(_, name)| settings.get(name).is_some())
        {
            *option = Some(settings.integer(name, None, 0..=u32::MAX.into())? as u32);
        }
        Ok(Filter { id, options })
    };
    let listed = |entry: &zarr_meta::json::Value| {
        let entry = CodecSpec::new(&settings.0.name, entry.clone());
        filter(Settings(&entry), Settings(&entry).integer("id", None, 0..=i64::MAX)? as u64)
    };
    let filters = match (settings.get("filters").map(|filters| filters.as_array()), format) {
        (Some(Some(list)), _) if (1..=4).contains(&list.len()) => {
            list.iter().map(listed).collect::<Result<_>>()?
        }
        (None, Format::Xz) => vec![filter(settings, sys::LZMA_FILTER_LZMA2)?],
        (None, Format::Alone) => vec![filter(settings, sys::LZMA_FILTER_LZMA1)?],
        _ => return Err(settings.wrong("filters", "a list of 1 to 4 filters")),
    };
    let check = match settings.integer("check", Some(-1), -1..=15)? {
        -1 => sys::LZMA_CHECK_CRC64,
        check => check as sys::lzma_check,
    };
    let lzma = Lzma { format, check, filters };
    let has_its_filter = format != Format::Alone || lzma.filters[0].id == sys::LZMA_FILTER_LZMA1;
    match has_its_filter && lzma.encode_memory(0) != u64::MAX {
        true => Ok(Box::new(lzma)),
        false => Err(invalid!("the preset or the filters of the codec {:?} are not valid", settings.0.name)),
    }
}

/// The start of `lzma_options_delta`, or of `lzma_options_bcj`, and zeros for their reserved members.
type OtherOptions = [u64; 8];

impl Filter {
    fn lzma_options(&self) -> sys::lzma_options_lzma {
        let [preset, dict_size, lc, lp, pb, mode, nice_len, mf, depth, ..] = self.options;
        // SAFETY: zeros are valid for the plain C struct, and the call only fills it in. After a bad preset
        // it stays zero, which the library refuses.
        let mut options = unsafe {
            let mut options: sys::lzma_options_lzma = mem::zeroed();
            sys::lzma_lzma_preset(&mut options, preset.unwrap_or(6));
            options
        };
        let o = &mut options;
        let numbers = [&mut o.dict_size, &mut o.lc, &mut o.lp, &mut o.pb, &mut o.nice_len, &mut o.depth];
        for (member, value) in numbers.into_iter().zip([dict_size, lc, lp, pb, nice_len, depth]) {
            *member = value.unwrap_or(*member);
        }
        options.mode = mode.map_or(options.mode, |mode| mode as _);
        options.mf = mf.map_or(options.mf, |mf| mf as _);
        options
    }
}

impl Lzma {
    /// Lends the filters in the library's form. A dictionary longer than the data would only take memory.
    fn with_filters<T>(&self, len: u64, work: impl FnOnce(*const sys::lzma_filter) -> T) -> T {
        let options = |filter: &Filter| {
            let ([.., dist, start_offset], mut lzma) = (filter.options, filter.lzma_options());
            lzma.dict_size = u64::from(lzma.dict_size).min(len.max(4096)) as u32;
            let mut other: OtherOptions = [0; 8];
            other[0] = if filter.id == DELTA {
                u64::from(dist.unwrap_or(1)) << 32
            } else {
                start_offset.unwrap_or(0).into()
            };
            (lzma, other)
        };
        let mut options: Vec<_> = self.filters.iter().map(options).collect();
        let entries = self.filters.iter().zip(&mut options).map(|(filter, (lzma, other))| {
            let is_lzma = [sys::LZMA_FILTER_LZMA1, sys::LZMA_FILTER_LZMA2].contains(&filter.id);
            let options: *mut c_void =
                if is_lzma { ptr::from_mut(lzma).cast() } else { ptr::from_mut(other).cast() };
            sys::lzma_filter { id: filter.id, options }
        });
        let end = sys::lzma_filter { id: sys::LZMA_VLI_UNKNOWN, options: ptr::null_mut() };
        work(entries.chain([end]).collect::<Vec<_>>().as_ptr())
    }

    fn largest_dictionary(&self) -> u64 {
        // A header rounds the size up, by less than half.
        let configured = self.filters.iter().map(|filter| u64::from(filter.lzma_options().dict_size) * 3 / 2);
        configured.fold(USUAL_DICTIONARY, u64::max)
    }
}

impl Codec for Lzma {
    fn encoded_len(&self, decoded_len: u64) -> EncodedLen {
        // LZMA1 has no stored blocks; this is its SDK's bound.
        let is_lzma1 = self.filters.iter().any(|filter| filter.id == sys::LZMA_FILTER_LZMA1);
        EncodedLen::AtMost(decoded_len.saturating_add(decoded_len / if is_lzma1 { 3 } else { 1000 } + 256))
    }

    fn encode(&self, decoded: &[u8], out: &mut Vec<u8>, _: &mut Context) -> Result<()> {
        let (start, len) = (out.len(), decoded.len() as u64);
        let room = append(out, self.encoded_len(len).bound() as usize)?;
        let outcome = run(decoded, room, |stream| {
            // SAFETY: the stream is fresh, the filters live through the call, and `Alone` has an LZMA1 filter.
            self.with_filters(len, |filters| unsafe {
                match self.format {
                    Format::Xz => sys::lzma_stream_encoder(stream, filters, self.check),
                    Format::Alone => sys::lzma_alone_encoder(stream, (*filters).options.cast()),
                    Format::Raw => sys::lzma_raw_encoder(stream, filters),
                }
            })
        });
        match outcome {
            (sys::LZMA_STREAM_END, _, written) => {
                out.truncate(start + written);
                Ok(())
            }
            (sys::LZMA_MEM_ERROR, ..) => Err(out_of_memory(self.encode_memory(len))),
            (code, ..) => {
                Err(invalid!("lzma can't encode with this format, check and filters (error {code})"))
            }
        }
    }

    fn decode(&self, encoded: &[u8], out: &mut [u8], _: &mut Context) -> Result<Option<usize>> {
        let (most, room) = (self.largest_dictionary() + OVERHEAD, out.len());
        // SAFETY: the stream is fresh, and the filters live through the call.
        let outcome = run(encoded, out, |stream| unsafe {
            match self.format {
                Format::Raw => {
                    self.with_filters(room as u64, |filters| sys::lzma_raw_decoder(stream, filters))
                }
                _ => sys::lzma_auto_decoder(stream, most, sys::LZMA_CONCATENATED),
            }
        });
        match outcome {
            (sys::LZMA_STREAM_END, _, written) => Ok(Some(written)),
            (sys::LZMA_BUF_ERROR, unread, written) if written == room && unread > 0 => Ok(None),
            (sys::LZMA_MEM_ERROR, ..) => Err(out_of_memory(most)),
            (sys::LZMA_MEMLIMIT_ERROR, ..) => Err(limit!(
                "its lzma header asks for over {most} bytes, more than the array's codec could need"
            )),
            _ => Err(corrupt!("its lzma data is damaged or cut short")),
        }
    }

    fn settled_len(&self, _: &[u8], room: usize) -> usize {
        room
    }

    fn decode_memory(&self, decoded_len: u64) -> u64 {
        // The rest of the dictionary is reserved, but never touched.
        self.largest_dictionary().min(decoded_len) + OVERHEAD
    }

    fn encode_memory(&self, decoded_len: u64) -> u64 {
        // SAFETY: the filters live through the call. It gives `u64::MAX` if they are not valid.
        self.with_filters(decoded_len, |filters| unsafe { sys::lzma_raw_encoder_memusage(filters) })
            .saturating_add(OVERHEAD)
    }
}

/// Runs a coder to its end. Returns the last status, the bytes left unread, and the bytes written.
fn run(
    input: &[u8],
    out: &mut [u8],
    start: impl FnOnce(*mut sys::lzma_stream) -> sys::lzma_ret,
) -> (sys::lzma_ret, usize, usize) {
    // SAFETY: a stream starts as zeros, each pointer goes with its slice's length, and it is ended once.
    unsafe {
        let mut stream: sys::lzma_stream = mem::zeroed();
        let mut status = start(&mut stream);
        (stream.next_in, stream.avail_in) = (input.as_ptr(), input.len());
        (stream.next_out, stream.avail_out) = (out.as_mut_ptr(), out.len());
        // Two calls in a row without progress give `LZMA_BUF_ERROR`.
        while status == sys::LZMA_OK {
            status = sys::lzma_code(&mut stream, sys::LZMA_FINISH);
        }
        let outcome = (status, stream.avail_in, out.len() - stream.avail_out);
        sys::lzma_end(&mut stream);
        outcome
    }
}
