//! Checksums: four bytes beside the data, so adding or checking one copies nothing.

use crate::context::extend;
use crate::error::corrupt;
use crate::settings::Settings;
use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Crc32c,
    Crc32,
    Adler32,
    Fletcher32,
}

impl Kind {
    const NAMES: [(Self, &str); 4] = [
        (Self::Crc32c, "crc32c"),
        (Self::Crc32, "crc32"),
        (Self::Adler32, "adler32"),
        (Self::Fletcher32, "fletcher32"),
    ];

    pub(crate) fn named(id: &str) -> Option<Self> {
        Self::NAMES.iter().find(|entry| entry.1 == id).map(|entry| entry.0)
    }

    fn of(self, data: &[u8]) -> u32 {
        match self {
            Self::Crc32c => crc32c::crc32c(data),
            Self::Crc32 => libdeflater::crc32(data),
            Self::Adler32 => libdeflater::adler32(data),
            Self::Fletcher32 => fletcher32(data),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Checksum {
    kind: Kind,
    at_start: bool,
}

impl Checksum {
    pub(crate) const LEN: u64 = 4;

    pub(crate) fn new(kind: Kind, settings: Settings<'_>) -> Result<Self> {
        let default = matches!(kind, Kind::Crc32 | Kind::Adler32);
        Ok(Self { kind, at_start: settings.choice("location", default, &[("start", true), ("end", false)])? })
    }

    /// Adds the checksum of `out[start..]`.
    pub(crate) fn add(&self, out: &mut Vec<u8>, start: usize) -> Result<()> {
        let sum = self.kind.of(&out[start..]).to_le_bytes();
        extend(out, &sum)?;
        if self.at_start {
            out[start..].rotate_right(sum.len());
        }
        Ok(())
    }

    /// Checks it, and returns the data that it covers.
    pub(crate) fn strip<'a>(&self, encoded: &'a [u8]) -> Result<&'a [u8]> {
        let codec = Kind::NAMES[self.kind as usize].1;
        let parts = match self.at_start {
            true => encoded.split_first_chunk(),
            false => encoded.split_last_chunk().map(|(data, sum)| (sum, data)),
        };
        let (sum, data) = parts
            .ok_or_else(|| corrupt!("{} bytes are too few to hold a {codec} checksum", encoded.len()))?;
        let (stored, computed) = (u32::from_le_bytes(*sum), self.kind.of(data));
        if stored == computed { Ok(data) } else { Err(Error::Checksum { codec, stored, computed }) }
    }
}

/// HDF5's variant: big-endian words, and a sum that is a non-zero multiple of 65535 stays 65535.
fn fletcher32(data: &[u8]) -> u32 {
    let reduce = |sum: u64| if sum == 0 { 0 } else { (sum - 1) % 65535 + 1 };
    let (mut low, mut high) = (0, 0);
    // Short enough that the second sum stays under 2^64.
    for block in data.chunks(1 << 20) {
        let (words, tail) = block.as_chunks();
        for word in words.iter().copied().chain(tail.iter().map(|&byte| [byte, 0])) {
            low += u64::from(u16::from_be_bytes(word));
            high += low;
        }
        (low, high) = (reduce(low), reduce(high));
    }
    (high << 16 | low) as u32
}
