//! The log: the one thing in a repository that changes, and only by growing.
//!
//! Whoever creates entry `n + 1` has changed the state that entry `n` describes. Entries are never deleted,
//! as a deleted number would be open to a writer who still takes it for the next.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use zarr_array::store::{PutMode, Store, StoreErrorKind, StoreExt};

use crate::error::corrupt;
use crate::id::Id;
use crate::snapshot::Snapshot;
use crate::wire::{self, Decoded, Decoder, Encoder, Fault, MAX_BYTES, ensure};
use crate::{Error, Result, SnapshotId, lock};

pub(crate) const FOLDER: &str = "log";
pub(crate) const HINT: &str = "head";
const KIND: u8 = b'L';

/// Refs that an entry lists as changed since its checkpoint. With more, it becomes a checkpoint itself.
const MAX_LISTED: usize = 16;

/// Tries at creating one entry that neither lands nor is found taken.
const CREATE_TRIES: u32 = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum RefKind {
    Branch = 1,
    Tag = 2,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Ref {
    pub(crate) kind: RefKind,
    pub(crate) snapshot: SnapshotId,
}

/// Expires the snapshots from before `time` that were written before log entry `number`.
#[derive(Debug, Clone, Copy)]
struct Expiry {
    number: u64,
    time: i64,
}

/// A log entry as it is stored.
#[derive(Debug, Clone, Default)]
pub(crate) struct Entry {
    pub(crate) number: u64,
    /// Tells a writer whose reply was lost whether the entry is its own.
    nonce: Id,
    /// Features that a writer or a collector must know, though a reader need not. None is defined.
    write_features: u64,
    /// Sessions that opened before this entry can't commit.
    pub(crate) horizon: u64,
    expiries: Vec<Expiry>,
    /// The entry that lists all refs, which may be this one.
    checkpoint: u64,
    /// How the refs differ from the checkpoint's; in a checkpoint, all of them.
    pub(crate) listed: BTreeMap<String, Option<Ref>>,
}

/// The repository as of one entry.
#[derive(Debug, Clone, Default)]
pub(crate) struct Head {
    pub(crate) entry: Entry,
    pub(crate) refs: BTreeMap<String, Ref>,
}

impl Entry {
    fn encode(&self) -> Result<Vec<u8>> {
        let mut to = Encoder::record(KIND);
        to.uint(self.number);
        to.id(self.nonce);
        to.uint(self.write_features);
        to.uint(self.horizon);
        to.list(&self.expiries, |to, expiry| {
            to.uint(expiry.number);
            to.int(expiry.time);
        });
        to.uint(self.checkpoint);
        to.list(&self.listed, |to, (name, target)| {
            to.text(name);
            to.uint(target.map_or(0, |target| target.kind as u64));
            target.inspect(|target| to.id(target.snapshot.0));
        });
        to.no_extras();
        to.into_record()
    }

    pub(crate) fn decode(from: &mut Decoder) -> Decoded<Self> {
        let target = |from: &mut Decoder| {
            let kind = match from.uint()? {
                0 => return Ok(None),
                1 => RefKind::Branch,
                2 => RefKind::Tag,
                kind => return Err(Fault::Newer(format!("refs of kind {kind}"))),
            };
            Ok(Some(Ref { kind, snapshot: SnapshotId(from.id()?) }))
        };
        let entry = Self {
            number: from.uint()?,
            nonce: from.id()?,
            write_features: from.uint()?,
            horizon: from.uint()?,
            expiries: from.list(|from| Ok(Expiry { number: from.uint()?, time: from.int()? }))?,
            checkpoint: from.uint()?,
            listed: from.sorted_list(1 << 24, |from, name| Ok((name, target(from)?)))?,
        };
        from.skip_extras()?;
        let is_sound = entry.horizon.max(entry.checkpoint) <= entry.number && entry.number < 1 << 62;
        ensure(is_sound, "its numbers are out of range").map(|()| entry)
    }
}

impl Head {
    pub(crate) fn set_ref(&mut self, name: &str, target: Option<Ref>) {
        match target {
            Some(target) => self.refs.insert(name.to_owned(), target),
            None => self.refs.remove(name),
        };
        self.entry.listed.insert(name.to_owned(), target);
    }

    /// Lists all refs if they are few, which saves readers a request, or if many have changed.
    fn consider_checkpoint(&mut self) {
        if self.refs.len() <= MAX_LISTED || self.entry.listed.len() > MAX_LISTED {
            self.entry.checkpoint = self.entry.number;
            self.entry.listed =
                self.refs.iter().map(|(name, &target)| (name.clone(), Some(target))).collect();
        }
    }

    pub(crate) fn expire_before(&mut self, time: i64) {
        self.entry.expiries.retain(|earlier| earlier.time > time);
        self.entry.expiries.push(Expiry { number: self.entry.number, time });
    }

    /// What a branch or a tag points at never counts as expired.
    pub(crate) fn is_expired(&self, snapshot: &Snapshot) -> bool {
        self.entry.expiries.iter().any(|expiry| snapshot.time < expiry.time && snapshot.seen < expiry.number)
            && !self.refs.values().any(|target| target.snapshot == snapshot.id)
    }

    /// Whether a collection may have deleted something that was kept as of `earlier`.
    pub(crate) fn keeps_less_than(&self, earlier: &Self) -> bool {
        self.entry.horizon > earlier.entry.horizon
            || self.entry.expiries.iter().any(|expiry| expiry.number > earlier.entry.number)
    }

    /// The start of the entry that follows.
    pub(crate) fn next(&self) -> Self {
        let mut next = self.clone();
        if self.entry.checkpoint == self.entry.number {
            next.entry.listed.clear();
        }
        next.entry.number += 1;
        next
    }
}

pub(crate) fn key(number: u64) -> String {
    format!("{FOLDER}/{number:020}")
}

#[derive(Debug)]
pub(crate) struct Log {
    store: Arc<dyn Store>,
    /// The newest entry seen so far.
    known: Mutex<Option<Arc<Head>>>,
}

impl Log {
    pub(crate) fn new(store: Arc<dyn Store>) -> Self {
        Self { store, known: Mutex::default() }
    }

    fn find(&self, number: u64) -> Result<Option<Entry>> {
        let Some(bytes) = self.store.get(&key(number), MAX_BYTES)? else { return Ok(None) };
        let decoded = wire::record(&bytes, KIND, |from| {
            let entry = Entry::decode(from)?;
            ensure(entry.number == number, "it has another entry's number").map(|()| entry)
        });
        decoded.map(Some).map_err(|fault| fault.at(self.store.describe(&key(number))))
    }

    pub(crate) fn entry(&self, number: u64) -> Result<Entry> {
        self.find(number)?
            .ok_or_else(|| corrupt(self.store.describe(&key(number)), "is missing from the log"))
    }

    /// All refs as of an entry.
    pub(crate) fn resolve(&self, entry: Entry) -> Result<Head> {
        let mut refs = BTreeMap::new();
        if entry.checkpoint != entry.number {
            let checkpoint = self.entry(entry.checkpoint)?;
            if checkpoint.checkpoint != checkpoint.number {
                return Err(corrupt(
                    self.store.describe(&key(entry.number)),
                    "names an entry that is no checkpoint",
                ));
            }
            refs = checkpoint.listed;
        }
        refs.extend(entry.listed.clone());
        let refs = refs.into_iter().filter_map(|(name, target)| Some((name, target?))).collect();
        Ok(Head { entry, refs })
    }

    /// The newest entry.
    pub(crate) fn head(&self) -> Result<Arc<Head>> {
        let known = lock(&self.known).clone();
        let start = known.as_ref().map_or_else(|| self.hinted(), |known| Ok(known.entry.clone()))?;
        let newest = self.gallop(start)?;
        match known {
            Some(known) if known.entry.number == newest.number => Ok(known),
            _ => Ok(self.remember(self.resolve(newest)?)),
        }
    }

    /// The horizon, as far as it is known without asking the store.
    pub(crate) fn known_horizon(&self) -> u64 {
        lock(&self.known).as_ref().map_or(0, |head| head.entry.horizon)
    }

    /// Checks that no entry is missing. A gap, as an interrupted copy leaves, hides the entries after it.
    pub(crate) fn check_whole(&self) -> Result<()> {
        let mut numbers = Vec::new();
        self.store.list(FOLDER, &mut |found| {
            numbers.extend(crate::path::split(found).1.parse().ok().filter(|&number| key(number) == found));
            ControlFlow::Continue(())
        })?;
        numbers.sort_unstable();
        // A listing may miss an entry that is created meanwhile, so each gap is looked at again.
        let mut gaps =
            [0].into_iter().chain(numbers.iter().map(|number: &u64| number.saturating_add(1))).zip(&numbers);
        gaps.try_for_each(|(from, &to)| (from..to).try_for_each(|number| self.entry(number).map(drop)))
    }

    /// An entry to start looking from. The hint is only a shortcut: it may be absent, old or damaged.
    fn hinted(&self) -> Result<Entry> {
        let mut text = Vec::new();
        self.store.read(HINT, zarr_array::store::ByteRange::Span(0..32), &mut text)?;
        let number = str::from_utf8(&text).ok().and_then(|text| text.trim().parse().ok());
        if let Some(entry) = number.map(|number| self.find(number)).transpose()?.flatten() {
            return Ok(entry);
        }
        self.find(0)?.ok_or_else(|| {
            let place = self.store.describe("");
            Error::NotFound(format!("there is no repository at {place}; make one with `zgrid repo init`"))
        })
    }

    /// Doubles the step until an entry is absent, then halves it.
    fn gallop(&self, mut newest: Entry) -> Result<Entry> {
        let (mut step, mut absent) = (1, None);
        loop {
            let probe = match absent {
                Some(absent) if absent == newest.number + 1 => return Ok(newest),
                Some(absent) => newest.number.midpoint(absent),
                None => newest.number + step,
            };
            match self.find(probe)? {
                Some(entry) => (newest, step) = (entry, step.saturating_mul(2).min(1 << 62)),
                None => absent = Some(probe),
            }
        }
    }

    fn remember(&self, head: Head) -> Arc<Head> {
        let (head, mut known) = (Arc::new(head), lock(&self.known));
        if known.as_ref().is_none_or(|known| known.entry.number < head.entry.number) {
            *known = Some(Arc::clone(&head));
        }
        head
    }

    /// Publishes what `change` makes of the newest entry. If another writer takes the number first,
    /// `change` runs again on that writer's entry.
    pub(crate) fn append(&self, mut change: impl FnMut(&mut Head) -> Result<()>) -> Result<Arc<Head>> {
        loop {
            let mut next = self.head()?.next();
            change(&mut next)?;
            if let Some(head) = self.publish(next)? {
                return Ok(head);
            }
        }
    }

    /// Creates an entry; `None` if its number is taken.
    pub(crate) fn publish(&self, mut head: Head) -> Result<Option<Arc<Head>>> {
        if let features @ 1.. = head.entry.write_features {
            let what = format!("the features {features:#x}, which a writer must know");
            return Err(Fault::Newer(what).at(self.store.describe("")));
        }
        head.entry.nonce = Id::random()?;
        head.consider_checkpoint();
        if !self.create(&head.entry)? {
            return Ok(None);
        }
        self.store.sync().map_err(Error::InDoubt)?;
        // The change stands without the hint, and a later writer will renew that.
        let _ = self.write_hint(head.entry.number);
        Ok(Some(self.remember(head)))
    }

    pub(crate) fn write_hint(&self, number: u64) -> Result<()> {
        Ok(self.store.put(HINT, format!("{number}\n").as_bytes(), PutMode::Replace)?)
    }

    /// A create can land while its reply is lost, and S3 can refuse one that only overlapped another. So
    /// after any failure the entry itself is asked.
    fn create(&self, entry: &Entry) -> Result<bool> {
        let (bytes, mut tries) = (entry.encode()?, 0);
        loop {
            let Err(error) = self.store.put(&key(entry.number), &bytes, PutMode::Create) else {
                return Ok(true);
            };
            // A refusal says nothing of an earlier try, which may yet land.
            if tries == 0 && !matches!(error.kind(), StoreErrorKind::Io | StoreErrorKind::AlreadyExists) {
                return Err(error.into());
            }
            tries += 1;
            match self.find(entry.number) {
                Ok(Some(found)) => return Ok(found.nonce == entry.nonce),
                _ if tries == CREATE_TRIES => return Err(Error::InDoubt(error)),
                _ if self.store.profile().requests == 0 => {}
                _ => std::thread::sleep(Duration::from_millis(10 << tries)),
            }
        }
    }
}
