//! Reading one member, stored or deflated.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use flate2::{Crc, Decompress, FlushDecompress, Status};

use super::archive::Archive;
use super::directory::{Member, number};
use crate::store::key::reserve;
use crate::store::{ByteRange, ObjectReader, StoreError, StoreErrorKind, StoreResult};

const STORED: u16 = 0;
pub(super) const DEFLATED: u16 = 8;

const HEADER: &[u8] = b"PK\x03\x04";
const HEADER_LEN: u64 = 30;

/// Deflate can't do better than this.
const MAX_RATIO: u64 = 1032;

/// Compressed bytes fetched at a time.
const INPUT: u64 = 1 << 20;
const OUTPUT: usize = 64 << 10;

/// What reading a deflated member holds: both buffers, and the inflater's window and tables.
pub(super) const INFLATE_MEMORY: u64 = INPUT + 2 * OUTPUT as u64;

pub(super) struct MemberReader<'a> {
    archive: &'a Archive,
    key: String,
    member: Option<&'a Member>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    data: Option<Range<u64>>,
    /// Kept from the last read, so that reading a shard from front to back inflates it once.
    inflater: Option<Inflater>,
}

struct Inflater {
    stream: Decompress,
    crc: Crc,
    /// Fetched, and from `used` on not yet inflated.
    input: Vec<u8>,
    used: usize,
}

impl<'a> MemberReader<'a> {
    pub(super) fn new(archive: &'a Archive, key: &str, member: Option<&'a Member>) -> Self {
        Self { archive, key: key.to_owned(), member, state: Mutex::default() }
    }

    fn error(&self, kind: StoreErrorKind, message: &str) -> StoreError {
        StoreError::new(kind, self.archive.describe(&self.key), message)
    }

    fn damaged(&self, why: &str) -> StoreError {
        self.error(
            StoreErrorKind::Corrupt,
            &format!("{why}; the archive is damaged, so fetch or make it again"),
        )
    }

    /// Where the member's bytes lie, after a local header whose length only that header tells.
    fn locate(&self, member: &Member) -> StoreResult<Range<u64>> {
        let unsupported = |what: &str| {
            Err(self.error(StoreErrorKind::Unsupported, &format!("{what}; unpack the archive first")))
        };
        match member.method {
            _ if member.is_encrypted => return unsupported("it is encrypted"),
            _ if member.is_link => return unsupported("it is a link"),
            STORED if member.len == member.stored_len => {}
            DEFLATED if member.len / MAX_RATIO <= member.stored_len => {}
            STORED | DEFLATED => return Err(self.damaged("its two sizes disagree")),
            method => return unsupported(&format!("it uses zip method {method}, not store or deflate")),
        }
        let mut header = Vec::new();
        self.archive.read(member.offset, HEADER_LEN, &mut header)?;
        if !header.starts_with(HEADER) {
            return Err(self.damaged("its header is missing"));
        }
        let start = self
            .archive
            .end_of(member.offset, HEADER_LEN + number(&header, 26, 2) + number(&header, 28, 2))?;
        Ok(start..self.archive.end_of(start, member.stored_len)?)
    }

    fn check(&self, member: &Member, crc: &Crc) -> StoreResult<()> {
        if crc.sum() == member.crc { Ok(()) } else { Err(self.damaged("it fails its checksum")) }
    }

    fn inflate(
        &self,
        inflater: &mut Inflater,
        data: &Range<u64>,
        span: &Range<u64>,
        out: &mut Vec<u8>,
    ) -> StoreResult<()> {
        let Inflater { stream, crc, input, used } = inflater;
        let mut piece = vec![0; OUTPUT];
        while stream.total_out() < span.end {
            let (read, written) = (stream.total_in(), stream.total_out());
            if *used == input.len() {
                input.clear();
                *used = 0;
                self.archive.read(data.start + read, INPUT.min(data.end - data.start - read), input)?;
            }
            let room = &mut piece[..(span.end - written).min(OUTPUT as u64) as usize];
            let status = stream.decompress(&input[*used..], room, FlushDecompress::None);
            let made = &room[..(stream.total_out() - written) as usize];
            *used += (stream.total_in() - read) as usize;
            if !matches!(status, Ok(Status::Ok | Status::StreamEnd))
                || (made.is_empty() && stream.total_in() == read)
            {
                return Err(self.damaged("it doesn't inflate to its stated size"));
            }
            crc.update(made);
            out.extend_from_slice(
                &made[span.start.saturating_sub(written).min(made.len() as u64) as usize..],
            );
        }
        Ok(())
    }

    fn append(&self, member: &Member, span: Range<u64>, out: &mut Vec<u8>) -> StoreResult<()> {
        let lock = || self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let known = lock().data.clone();
        let data = known.map_or_else(|| self.locate(member), Ok)?;
        lock().data = Some(data.clone());
        let (kept, len) =
            (out.len(), reserve(out, span.end - span.start, || self.archive.describe(&self.key))?);
        if member.method == STORED {
            self.archive.read(data.start + span.start, len as u64, out)?;
            if len as u64 == member.len {
                let mut crc = Crc::new();
                crc.update(&out[kept..]);
                self.check(member, &crc)?;
            }
        } else if len > 0 || member.len == 0 {
            let behind = lock().inflater.take().filter(|inflater| inflater.stream.total_out() <= span.start);
            let fresh =
                || Inflater { stream: Decompress::new(false), crc: Crc::new(), input: Vec::new(), used: 0 };
            let mut inflater = behind.unwrap_or_else(fresh);
            self.inflate(&mut inflater, &data, &span, out)?;
            if span.end == member.len {
                return self.check(member, &inflater.crc);
            }
            lock().inflater = Some(inflater);
        }
        Ok(())
    }
}

impl ObjectReader for MemberReader<'_> {
    fn read(&self, range: ByteRange, out: &mut Vec<u8>) -> StoreResult<Option<u64>> {
        let Some(member) = self.member else { return Ok(None) };
        let (kept, span) = (out.len(), range.resolve(member.len, || self.archive.describe(&self.key))?);
        self.append(member, span, out).inspect_err(|_| out.truncate(kept))?;
        Ok(Some(member.len))
    }
}
