//! Markers, which say that some tasks are done, and what shows whether that is still so.
//!
//! An absent object proves nothing, as it may be all fill, and neither does a present one, as it may be cut short.
//! So a marker is written after its objects are synced. All that it says is in its name, so one listing reads them all.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::time::SystemTime;

use zarr_array::driver::lock;
use zarr_array::store::ObjectInfo;

use crate::digest::digest;

/// Sums over a set of objects, so that sets can be joined and compared in any order.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Fingerprint {
    names: u64,
    sizes: u64,
    /// 0 in a store without tags.
    tags: u64,
    /// In a listing, the time of the newest object. In a marker that was read from the store, its own time.
    newest: Option<SystemTime>,
}

impl Fingerprint {
    pub(crate) fn of(object: &[u64], info: &ObjectInfo) -> Self {
        let name = digest(object.iter().chain([&0]).map(|index| index.to_le_bytes()));
        let with = |value: &[u8]| digest([&name.to_le_bytes()[..], value]);
        let tags = info.tag.as_ref().map_or(0, |tag| with(tag.as_bytes()));
        Self { names: name, sizes: with(&info.size.to_le_bytes()), tags, newest: info.modified }
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.names = self.names.wrapping_add(other.names);
        self.sizes = self.sizes.wrapping_add(other.sizes);
        self.tags = self.tags.wrapping_add(other.tags);
        self.newest = self.newest.max(other.newest);
    }

    /// Whether a listing shows the objects that were written. Without tags, each must have its size and be no
    /// newer than its marker. An object's own time is not kept, as file servers settle it only at the sync.
    pub(crate) fn agrees_with(self, listed: Self) -> bool {
        let is_same = if self.tags == 0 {
            self.sizes == listed.sizes && (self.newest.is_none() || listed.newest <= self.newest)
        } else {
            listed.tags == 0 || self.tags == listed.tags
        };
        self.names == listed.names && is_same
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Marker {
    /// The array, by its place in the job.
    pub(crate) array: usize,
    pub(crate) stage: u128,
    pub(crate) tasks: Range<u128>,
    /// The version of the source that they read, and the objects that they stored. `None` for tasks of scratch,
    /// whose objects are checked one by one, and in a job of record version 1.
    pub(crate) evidence: Option<(u64, Fingerprint)>,
}

impl Marker {
    pub(super) fn name(&self) -> String {
        let Self { array, stage, tasks, evidence } = self;
        let tasks = format!("{array}-{stage}-{}-{}", tasks.start, tasks.end);
        match evidence {
            Some((version, Fingerprint { names, sizes, tags, .. })) => {
                format!("{tasks}-{version}-{names}-{sizes}-{tags}")
            }
            None => tasks,
        }
    }

    pub(super) fn parse(name: &str, newest: Option<SystemTime>) -> Option<Self> {
        let numbers: Vec<u128> = name.split('-').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        let (&[array, stage, from, to], rest) = numbers.split_first_chunk()?;
        let evidence = match *rest {
            [] => None,
            [version, names, sizes, tags] => Some((
                version as u64,
                Fingerprint { names: names as u64, sizes: sizes as u64, tags: tags as u64, newest },
            )),
            _ => return None,
        };
        (from < to).then_some(Self { array: array.try_into().ok()?, stage, tasks: from..to, evidence })
    }
}

/// How far a sweep has got. The engine writes it, and checkpoints take from it.
#[derive(Debug)]
pub(crate) struct TaskLog(Mutex<Log>);

#[derive(Debug)]
struct Log {
    /// Tasks that are done and not yet taken, and their objects.
    done: Range<u128>,
    objects: Fingerprint,
    /// The objects so far of later tasks.
    unfinished: BTreeMap<u128, Fingerprint>,
}

impl TaskLog {
    pub(crate) fn starting_at(task: u128) -> Self {
        Self(Mutex::new(Log {
            done: task..task,
            objects: Fingerprint::default(),
            unfinished: BTreeMap::new(),
        }))
    }

    pub(crate) fn stored(&self, task: u128, object: &[u64], info: &ObjectInfo) {
        let fingerprint = Fingerprint::of(object, info);
        lock(&self.0).unfinished.entry(task).or_default().add(fingerprint);
    }

    /// Notes that all tasks before this one are done.
    pub(crate) fn done_before(&self, task: u128) {
        let log = &mut *lock(&self.0);
        log.done.end = log.done.end.max(task);
        while let Some(first) = log.unfinished.first_entry().filter(|first| *first.key() < task) {
            log.objects.add(first.remove());
        }
    }

    /// The number of tasks that [`take`](Self::take) would give.
    pub(crate) fn waiting(&self) -> u128 {
        let done = lock(&self.0).done.clone();
        done.end - done.start
    }

    /// The tasks that have been done since the last call, and their objects.
    pub(crate) fn take(&self) -> Option<(Range<u128>, Fingerprint)> {
        let log = &mut *lock(&self.0);
        let tasks = log.done.clone();
        log.done.start = log.done.end;
        (!tasks.is_empty()).then(|| (tasks, std::mem::take(&mut log.objects)))
    }
}
