//! The levels of an image run one after another, so that each finds the one above it in a cache.

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use zarr_array::driver::{Semaphore, lock};
use zarr_array::store::{LocalStore, Store};

use super::member::Member;
use crate::Result;
use crate::plan::{Load, PlanInput, volume};
use crate::scratch::ScratchPlace;
use crate::source::{Caching, Pyramid};
use crate::spec::{ArraySpec, LevelOf};

/// The scratch that small images share, so that the fields of a plate can run side by side.
const SHARED_BYTES: u128 = 256 << 20;

/// Where the caches of a job's pyramids are, and how much they may hold at once.
pub(super) struct CacheRoom {
    folder: PathBuf,
    pub(super) bytes: u64,
    /// The bytes that no image holds, and the turn to wait for them.
    free: Semaphore,
    turn: Mutex<()>,
}

impl fmt::Debug for CacheRoom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CacheRoom({} bytes in {})", self.bytes, self.folder.display())
    }
}

impl CacheRoom {
    /// Caches are files, so beside a remote scratch they go to the temporary folder.
    pub(super) fn new(arrays: &[ArraySpec], scratch: &ScratchPlace, max_scratch: u64) -> Self {
        let pyramids = Vec::from_iter(arrays.iter().filter_map(finest_of));
        let (folder, most) = match scratch.local_folder() {
            Some(folder) => (folder.into(), max_scratch),
            None if pyramids.is_empty() => (PathBuf::new(), 0),
            None => {
                let folder = std::env::temp_dir();
                let free = LocalStore::new(&folder).free_space();
                (folder, free.map_or(max_scratch, |free| max_scratch.min(free / 2)))
            }
        };
        let needs = pyramids.iter().map(|pyramid| pyramid.cache_bytes(caching_within(pyramid, most)));
        let wanted = needs.clone().sum::<u128>().min(SHARED_BYTES).max(needs.max().unwrap_or(0));
        let bytes = wanted.min(most.into()) as u64;
        Self { folder, bytes, free: Semaphore::new(bytes), turn: Mutex::default() }
    }

    /// Tells the planner that an array is a level, and how often that reads the source.
    pub(super) fn describe(&self, array: &ArraySpec, input: PlanInput) -> PlanInput {
        let Some(LevelOf { pyramid, number }) = &array.level else { return input };
        let reads_source = match (caching_within(pyramid, self.bytes), number) {
            // Chunks that move undecoded fill no cache.
            (Caching::All, 0) => input.is_copy && pyramid.levels.len() > 1,
            (Caching::Coarser, 1) | (Caching::None, 1..) => true,
            _ => false,
        };
        let grid = pyramid.levels[0].grid();
        let level_reads = if reads_source { volume(&grid.chunks.chunk_ranges(&grid.window)) } else { 0 };
        PlanInput { is_level: *number > 0, level_reads, cache_bytes: self.bytes, ..input }
    }
}

/// As many of a pyramid's caches as fit in so many bytes.
fn caching_within(pyramid: &Pyramid, bytes: u64) -> Caching {
    let fits = |&caching: &Caching| pyramid.cache_bytes(caching) <= bytes.into();
    [Caching::All, Caching::Coarser].into_iter().find(fits).unwrap_or(Caching::None)
}

fn finest_of(array: &ArraySpec) -> Option<&Arc<Pyramid>> {
    array.level.as_ref().filter(|level| level.number == 0).map(|level| &level.pyramid)
}

/// Arrays that run in turn: one by itself, or levels of one image, the finest first.
pub(super) struct Turns<'a, 'b> {
    members: Vec<&'a Member<'b>>,
    pyramid: Option<&'b Pyramid>,
}

impl<'a, 'b> Turns<'a, 'b> {
    pub(super) fn of(members: impl Iterator<Item = &'a Member<'b>>) -> Vec<Self> {
        let (mut all, mut places) = (Vec::<Self>::new(), HashMap::new());
        for member in members {
            let pyramid = member.spec.level.as_ref().map(|level| &*level.pyramid);
            let place =
                pyramid.map_or(all.len(), |own| *places.entry(std::ptr::from_ref(own)).or_insert(all.len()));
            if place == all.len() {
                all.push(Self { members: Vec::new(), pyramid });
            }
            all[place].members.push(member);
        }
        for turns in &mut all {
            turns.members.sort_by_key(|member| member.spec.level.as_ref().map(|level| level.number));
        }
        all
    }

    /// Calls `write` on each in turn, once there is room for their caches.
    pub(super) fn run(&self, room: &CacheRoom, write: impl Fn(&Member<'b>) -> Result<()>) -> Result<()> {
        let write_all = || self.members.iter().try_for_each(|member| write(member));
        let Some(pyramid) = self.pyramid else { return write_all() };
        let caching = caching_within(pyramid, room.bytes);
        let turn = lock(&room.turn);
        let _held = room.free.take(pyramid.cache_bytes(caching) as u64);
        drop(turn);
        pyramid.with_caches(caching, &room.folder, write_all)
    }

    /// The most that any of them takes.
    pub(super) fn load(&self) -> Load {
        let loads = self.members.iter().map(|member| Load::of(member.input, member.schedule));
        loads.fold(Load::default(), |most, load| Load {
            workers: most.workers.max(load.workers),
            bytes: most.bytes.max(load.bytes),
        })
    }
}
