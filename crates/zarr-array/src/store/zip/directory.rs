//! The central directory of a zip archive, as PKWARE's APPNOTE lays it out in section 4.3.

use std::ops::Range;

use super::archive::Archive;
use crate::store::key::check_key;
use crate::store::{ByteRange, Store, StoreError, StoreErrorKind, StoreResult};

const END: &[u8] = b"PK\x05\x06";
const END_LEN: usize = 22;
const LOCATOR: &[u8] = b"PK\x06\x07";
const LOCATOR_LEN: usize = 20;
const END64: &[u8] = b"PK\x06\x06";
const END64_LEN: u64 = 56;
const ENTRY: &[u8] = b"PK\x01\x02";
const ENTRY_LEN: usize = 46;

/// The directory is read in pieces of this size. The longest entry is under 200 KiB.
const PIECE: u64 = 4 << 20;

/// Room for over ten million members.
const MAX_DIRECTORY: u64 = 1 << 30;

/// One file in the archive.
pub(super) struct Member {
    name: Range<u32>,
    /// Where its local header starts.
    pub(super) offset: u64,
    pub(super) stored_len: u64,
    pub(super) len: u64,
    pub(super) crc: u32,
    pub(super) method: u16,
    pub(super) is_encrypted: bool,
    pub(super) is_link: bool,
}

/// The members, sorted by name. The names share one allocation, since there is one for each chunk.
pub(super) struct Directory {
    names: String,
    members: Vec<Member>,
}

/// The little-endian number of `len` bytes at `at`, in a record whose length was checked.
pub(super) fn number(record: &[u8], at: usize, len: usize) -> u64 {
    record[at..at + len].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

impl Directory {
    /// Opens the archive at `key`.
    pub(super) fn read(store: std::sync::Arc<dyn Store>, key: &str) -> StoreResult<(Archive, Self)> {
        let mut tail = Vec::new();
        let longest = (LOCATOR_LEN + END_LEN) as u64 + u64::from(u16::MAX);
        let size = store.read(key, ByteRange::Suffix(longest), &mut tail)?;
        let size = size.ok_or_else(|| {
            StoreError::new(StoreErrorKind::Invalid, store.describe(key), "there is no such archive")
        })?;
        let archive = Archive { store, key: key.to_owned(), size };
        let (mut rest, count) = locate(&archive, &tail)?;

        let mut directory = Self { names: String::new(), members: Vec::new() };
        let (mut pending, mut found) = (Vec::new(), 0u64);
        while !rest.is_empty() {
            let len = PIECE.min(rest.end - rest.start);
            archive.read(rest.start, len, &mut pending)?;
            rest.start += len;
            let mut used = 0;
            while let Some(len) = directory.add(&archive, &pending[used..])? {
                used += len;
                found += 1;
            }
            pending.drain(..used);
        }
        // Without zip64 the count wraps at 16 bits, or sticks at the largest.
        if !pending.is_empty() || (found as u16 != count as u16 && (count != 0xffff || found < count)) {
            return Err(archive.damaged("its directory is cut short"));
        }

        // zarr-python rewrites a key by appending it, so the last of equal names counts.
        let Self { names, members } = &mut directory;
        members.reverse();
        members.sort_by(|a, b| name(names, a).cmp(name(names, b)));
        members.dedup_by(|a, b| name(names, a) == name(names, b));
        members.shrink_to_fit();
        names.shrink_to_fit();
        Ok((archive, directory))
    }

    /// Takes the entry at the start of `bytes` and returns its length, or `None` if not all of it is there.
    fn add(&mut self, archive: &Archive, bytes: &[u8]) -> StoreResult<Option<usize>> {
        let Some(head) = bytes.get(..ENTRY_LEN) else { return Ok(None) };
        if !head.starts_with(ENTRY) {
            return Err(archive.damaged("its directory holds something other than entries"));
        }
        let [name_len, extra_len, comment_len] = [28, 30, 32].map(|at| number(head, at, 2) as usize);
        let Some(rest) = bytes.get(ENTRY_LEN..ENTRY_LEN + name_len + extra_len + comment_len) else {
            return Ok(None);
        };

        // Windows tools write backslashes, and others a leading `/` or `./`.
        let written = String::from_utf8_lossy(&rest[..name_len]);
        let parts: Vec<_> = written.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")).collect();
        let key = parts.join("/");
        if key.is_empty() || written.ends_with(['/', '\\']) {
            return Ok(Some(ENTRY_LEN + rest.len()));
        }
        if check_key(&key, String::new).is_err() {
            return Err(archive.damaged(&format!("the name {written:?} leads outside it")));
        }

        let mut wide = zip64_field(&rest[name_len..name_len + extra_len]).chunks_exact(8);
        let [len, stored_len, offset] = [24, 20, 42].map(|at| match number(head, at, 4) {
            narrow @ 0xffff_ffff => wide.next().map_or(narrow, |wide| number(wide, 0, 8)),
            narrow => narrow,
        });
        let start = self.names.len() as u32;
        self.names.push_str(&key);
        self.members.push(Member {
            name: start..self.names.len() as u32,
            offset,
            stored_len,
            len,
            crc: number(head, 16, 4) as u32,
            method: number(head, 10, 2) as u16,
            is_encrypted: head[8] & 1 != 0,
            // Made on Unix, with the file type of a link.
            is_link: head[5] == 3 && head[41] >> 4 == 0xa,
        });
        Ok(Some(ENTRY_LEN + rest.len()))
    }

    pub(super) fn get(&self, key: &str) -> Option<&Member> {
        self.under(key).next().filter(|(name, _)| *name == key).map(|(_, member)| member)
    }

    /// The members whose names start with `stem`.
    pub(super) fn under<'a>(&'a self, stem: &str) -> impl Iterator<Item = (&'a str, &'a Member)> {
        let first = self.members.partition_point(|member| name(&self.names, member) < stem);
        let named = self.members[first..].iter().map(|member| (name(&self.names, member), member));
        named.take_while(move |(name, _)| name.starts_with(stem))
    }

    pub(super) fn memory(&self) -> u64 {
        (self.names.len() + size_of_val(&self.members[..])) as u64
    }
}

fn name<'a>(names: &'a str, member: &Member) -> &'a str {
    &names[member.name.start as usize..member.name.end as usize]
}

/// Where the directory lies and how many entries it has, from the archive's last bytes.
fn locate(archive: &Archive, tail: &[u8]) -> StoreResult<(Range<u64>, u64)> {
    // A comment may hold the signature, so the record that ends exactly with the file is preferred.
    let mut records = tail.windows(END_LEN).enumerate().rev().filter(|(_, record)| record.starts_with(END));
    let exact =
        records.clone().find(|(at, record)| at + END_LEN + number(record, 20, 2) as usize == tail.len());
    let (at, end) = (exact.or_else(|| records.next()))
        .ok_or_else(|| archive.damaged("it is not a zip archive, or was not written to its end"))?;
    let locator =
        at.checked_sub(LOCATOR_LEN).map(|at| &tail[at..]).filter(|bytes| bytes.starts_with(LOCATOR));
    let (disk, count, len, start) = match locator {
        None => (number(end, 4, 2), number(end, 10, 2), number(end, 12, 4), number(end, 16, 4)),
        Some(locator) => {
            let mut end = Vec::new();
            archive.read(number(locator, 8, 8), END64_LEN, &mut end)?;
            if !end.starts_with(END64) {
                return Err(archive.damaged("its zip64 record is missing"));
            }
            (number(&end, 16, 4), number(&end, 32, 8), number(&end, 40, 8), number(&end, 48, 8))
        }
    };
    let refuse = |kind, message| Err(StoreError::new(kind, archive.describe(""), message));
    if disk != 0 {
        return refuse(
            StoreErrorKind::Unsupported,
            "the archive is split over several files; unpack it first",
        );
    }
    if len > MAX_DIRECTORY {
        return refuse(StoreErrorKind::TooLarge, "the archive's directory passes 1 GiB; unpack it first");
    }
    Ok((start..archive.end_of(start, len)?, count))
}

/// The extra field that holds the numbers too large for their places.
fn zip64_field(mut fields: &[u8]) -> &[u8] {
    while let Some((head, rest)) = fields.split_at_checked(4)
        && let Some((field, rest)) = rest.split_at_checked(number(head, 2, 2) as usize)
    {
        if number(head, 0, 2) == 1 {
            return field;
        }
        fields = rest;
    }
    &[]
}
