//! One object of scratch: groups that are written in order, and read a piece at a time.
//!
//! ```text
//! object = group…, the place of each group's table, CRC-32 of the key and of all this
//! group  = (stored piece, its checksum)…, table: the place of each piece, and the end of the last
//! ```
//!
//! Places are little-endian u64. Scratch isn't synced, so nothing in it is trusted without its checksum. That of a
//! piece also covers the object's key and the piece's number, so a damaged table can't pass one piece for another.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Mutex;

use crc32fast::Hasher;
use zarr_array::driver::{ComputePermit, lock};
use zarr_array::store::{Advice, ByteRange, ObjectWriter, PutMode, Store, StoreError, StoreErrorKind};

use super::piece::{self, Budget, PieceCodec};
use crate::meter::Meter;
use crate::source::{reserve, sized};
use crate::{Error, Result};

pub(super) const CHECKSUM: u64 = 4;
const PLACE: u64 = 8;
/// Pieces whose places are read at once, and the groups for which they are kept: 2 MiB in all.
const PAGE: u64 = 63;
const KEPT_PAGES: usize = 1 << 12;

pub(super) struct Object<'a> {
    pub(super) store: &'a dyn Store,
    pub(super) key: String,
}

/// Which piece of an object is meant.
pub(super) struct Piece {
    /// Its group's number in the object, and the groups of that.
    pub(super) group: (u64, u64),
    /// Its number in the group, and the pieces of that.
    pub(super) piece: (u64, u64),
    pub(super) len: usize,
    pub(super) row_bytes: usize,
}

/// The part of each group's table that was read last. Tiles follow each other, so a read seldom needs another.
#[derive(Default)]
pub(super) struct Tables(Mutex<HashMap<u128, Page>>);

struct Page {
    table: u64,
    first: u64,
    places: Vec<u64>,
}

/// The checksum of a piece, from the CRC-32 of its stored bytes.
fn checksum(key: &str, group: u64, piece: u64, stored: u32) -> [u8; CHECKSUM as usize] {
    let mut sum = Hasher::new_with_initial(stored);
    [key.as_bytes(), &group.to_le_bytes(), &piece.to_le_bytes()].iter().for_each(|part| sum.update(part));
    sum.finalize().to_le_bytes()
}

impl Object<'_> {
    /// Whether it is there, whole and unchanged. All of it is read, `step` bytes at a time. The last checksum of
    /// [record version 1](super::released) also covers an `index`.
    pub(super) fn is_stored(
        &self,
        index: Option<String>,
        (buffer, step): (&mut Vec<u8>, usize),
        meter: &Meter,
    ) -> Result<bool> {
        let found = self.store.stat(&self.key)?;
        let Some(len) = found.and_then(|found| found.size.checked_sub(CHECKSUM)) else { return Ok(false) };
        let mut parts = vec![(&self.key, len)];
        if let Some(index) = &index {
            parts.extend(self.store.stat(index)?.map(|found| (index, found.size)));
        }
        let (mut sum, mut stored) = (Hasher::new(), [0; CHECKSUM as usize]);
        sum.update(self.key.as_bytes());
        for (key, len) in parts {
            for start in (0..len).step_by(step) {
                meter.check()?;
                let bytes = sized(buffer, (len - start).min(step as u64) as usize)?;
                self.store.read_into(key, start, bytes)?;
                sum.update(bytes);
            }
        }
        self.store.read_into(&self.key, len, &mut stored)?;
        Ok(sum.finalize().to_le_bytes() == stored)
    }

    pub(super) fn writer<'a>(&'a self, codec: &'a PieceCodec) -> Result<Writer<'a>> {
        let mut sum = Hasher::new();
        sum.update(self.key.as_bytes());
        let out = self.store.writer(&self.key, PutMode::Replace)?;
        Ok(Writer { key: &self.key, codec, out, sum, len: 0, tables: Vec::new(), budget: Budget::default() })
    }

    /// The u64 at some places in a row; `None` if the object lacks them.
    pub(super) fn numbers(&self, start: u64, count: u64) -> Result<Option<Vec<u64>>> {
        let mut bytes = Vec::new();
        self.store.read(
            &self.key,
            ByteRange::Span(start..start.saturating_add(count * PLACE)),
            &mut bytes,
        )?;
        let numbers = bytes.as_chunks().0.iter().map(|&number| u64::from_le_bytes(number));
        Ok((bytes.len() as u64 == count * PLACE).then(|| numbers.collect()))
    }

    /// Where a piece starts and ends, and the end of the one after it. `group` names its group among all objects.
    fn locate(&self, size: u64, piece: &Piece, (tables, group): (&Tables, u128)) -> Result<[u64; 3]> {
        let Piece { group: (nth_group, groups), piece: (nth, pieces), .. } = *piece;
        let find = |page: &Page| {
            let places = page.places.get(nth.checked_sub(page.first)? as usize..)?;
            let next = if nth + 1 == pieces { places.get(1) } else { places.get(2) };
            next.map(|&next| [places[0], places[1], next])
        };
        let known = lock(&tables.0).get(&group).map(|page| (page.table, find(page)));
        let table = match known {
            Some((_, Some(places))) => return Ok(places),
            Some((table, None)) => table,
            None => {
                let start = size.saturating_sub(CHECKSUM + (groups - nth_group) * PLACE);
                self.numbers(start, 1)?.ok_or_else(|| self.damaged())?[0]
            }
        };
        let places = self.numbers(table.saturating_add(nth * PLACE), (pieces - nth).min(PAGE) + 1)?;
        let page = Page { table, first: nth, places: places.ok_or_else(|| self.damaged())? };
        let (places, mut pages) = (find(&page), lock(&tables.0));
        if pages.len() == KEPT_PAGES {
            pages.clear();
        }
        pages.insert(group, page);
        places.ok_or_else(|| self.damaged())
    }

    /// Reads a piece from this object of `size` bytes into `buffer`, and calls `visit` with it on a processor. Gives
    /// its stored size. With `reads_ahead` the disk starts on the group's next piece.
    pub(super) fn read(
        &self,
        (size, piece, tables): (u64, &Piece, (&Tables, u128)),
        (codec, reads_ahead): (&PieceCodec, bool),
        (buffer, permit): (&mut Vec<u8>, &mut ComputePermit<'_>),
        visit: impl FnOnce(&[u8]) -> Result<()>,
    ) -> Result<u64> {
        let ([start, end, next], room) = (self.locate(size, piece, tables)?, piece::longest(piece.len));
        let stored = end.checked_sub(start.saturating_add(CHECKSUM)).filter(|&stored| stored <= room as u64);
        let stored = stored.ok_or_else(|| self.damaged())? as usize;
        let bytes = sized(buffer, room + CHECKSUM as usize)?;
        if self.store.read_into(&self.key, start, &mut bytes[room - stored..])?.is_none_or(|size| size < end)
        {
            return Err(self.damaged());
        }
        if reads_ahead {
            self.store.advise(&self.key, end..next, Advice::Soon);
        }
        permit.compute(|workspace| {
            let (bytes, sum) = bytes.split_at_mut(room);
            if *sum
                != checksum(&self.key, piece.group.0, piece.piece.0, crc32fast::hash(&bytes[room - stored..]))
            {
                return Err(self.damaged());
            }
            codec
                .unpack(bytes, stored, (piece.len, piece.row_bytes), workspace)
                .ok_or_else(|| self.damaged())?;
            visit(&bytes[..piece.len])
        })?;
        Ok(stored as u64)
    }

    pub(super) fn damaged(&self) -> Error {
        let message = "this scratch object is missing or damaged, or the source has changed since it was written; every \
                       part must reach the same scratch, and the stage that writes it must be run again";
        StoreError::new(StoreErrorKind::Corrupt, self.store.describe(&self.key), message).into()
    }
}

pub(super) struct Writer<'a> {
    key: &'a str,
    codec: &'a PieceCodec,
    out: Box<dyn ObjectWriter + 'a>,
    sum: Hasher,
    len: u64,
    /// The place of each group's table.
    tables: Vec<u64>,
    budget: Budget,
}

impl Writer<'_> {
    /// Adds a group: the range of `values` that each piece takes, and its [row](PieceCodec::row_bytes). Up to `room`
    /// bytes wait in `staged` for one write. The group should be stored in `allowed` bytes.
    pub(super) fn add_group(
        &mut self,
        (values, pieces): (&[u8], impl Iterator<Item = (Range<usize>, usize)>),
        allowed: Option<u64>,
        (staged, room): (&mut Vec<u8>, u64),
        permit: &mut ComputePermit<'_>,
    ) -> Result<()> {
        self.budget.share = allowed.map(|allowed| allowed as f64 / values.len() as f64);
        let (mut places, write_bytes) = (vec![self.len], room as usize / 2);
        staged.clear();
        reserve(staged, room)?;
        for (nth, (range, row)) in (0..).zip(pieces) {
            let (piece, mut start, mut sum) = (&values[range], 0, Hasher::new());
            while start < piece.len() {
                permit.compute(|workspace| {
                    let (before, most) = (staged.len(), write_bytes - write_bytes / 8);
                    start = self.codec.pack((piece, row), (start, most), staged, &mut self.budget, workspace);
                    sum.update(&staged[before..]);
                });
                if staged.len() >= write_bytes {
                    self.write(staged)?;
                }
            }
            self.sum.combine(&sum);
            self.stage(checksum(self.key, self.tables.len() as u64, nth, sum.finalize()), staged);
            places.push(self.len + staged.len() as u64);
        }
        self.tables.push(self.len + staged.len() as u64);
        places.into_iter().for_each(|place| self.stage(place.to_le_bytes(), staged));
        self.write(staged)
    }

    fn stage<const N: usize>(&mut self, bytes: [u8; N], staged: &mut Vec<u8>) {
        self.sum.update(&bytes);
        staged.extend(bytes);
    }

    fn write(&mut self, staged: &mut Vec<u8>) -> Result<()> {
        self.out.append(staged)?;
        self.len += staged.len() as u64;
        staged.clear();
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<()> {
        let mut end: Vec<_> = self.tables.iter().flat_map(|table| table.to_le_bytes()).collect();
        self.sum.update(&end);
        end.extend(self.sum.finalize().to_le_bytes());
        self.out.append(&end)?;
        Ok(self.out.finish()?)
    }
}

#[cfg(test)]
mod tests {
    use zarr_array::driver::{Pipeline, Worker};
    use zarr_array::store::{MemoryStore, StoreExt};

    use super::*;

    #[test]
    fn each_piece_comes_back_and_no_damaged_byte_gives_other_values() {
        let outcome = Pipeline::new(1, 1).run(0..30, |seed, Worker { input, permit, .. }| {
            let (mut rng, store, codec) =
                (fastrand::Rng::with_seed(seed), MemoryStore::new(), PieceCodec::new(2));
            let object = Object { store: &store, key: "a".into() };
            let (groups, pieces, len) = (rng.u64(1..4), [1, 3, 70][rng.usize(..3)], 2 * rng.usize(1..3000));
            let values = Vec::from_iter(
                std::iter::repeat_with(|| rng.u8(..16)).take((groups * pieces) as usize * len),
            );
            let mut writer = object.writer(&codec)?;
            for group in values.chunks(pieces as usize * len) {
                let ranges = (0..group.len()).step_by(len).map(|start| (start..start + len, 32));
                writer.add_group((group, ranges), None, (&mut input.bytes, rng.u64(..20_000)), permit)?;
            }
            let is_stored = || object.is_stored(None, (&mut Vec::new(), 5000), &Meter::default());
            assert!(!is_stored()?);
            writer.finish()?;
            assert!(is_stored()?);

            let mut stored = store.get("a", u64::MAX)?.unwrap();
            let size = stored.len();
            let mut refusals = || {
                let tables = Tables::default();
                let is_refused = |&(nth, expected): &(u64, &[u8])| {
                    let (group, piece) = ((nth / pieces, groups), (nth % pieces, pieces));
                    let wanted =
                        (size as u64, &Piece { group, piece, len, row_bytes: 32 }, (&tables, group.0.into()));
                    let outcome = object.read(wanted, (&codec, true), (&mut input.bytes, permit), |found| {
                        assert!(found == expected, "seed {seed}");
                        Ok(())
                    });
                    outcome.is_err()
                };
                (0..).zip(values.chunks(len)).filter(is_refused).count()
            };
            assert_eq!(refusals(), 0);
            // Every byte but those of the last checksum is needed by some read.
            for from in [0, size - 4 - (groups + pieces + 1) as usize * 8] {
                let at = rng.usize(from..size - 4);
                stored[at] ^= 1;
                store.put("a", &stored, PutMode::Replace)?;
                assert!(refusals() > 0 && !is_stored()?, "seed {seed}");
                stored[at] ^= 1;
            }
            Ok::<_, Error>(())
        });
        outcome.unwrap();
    }
}
