//! What one listing found under a Zarr array, in bounded memory.

use std::ops::{ControlFlow, Range};
use std::sync::{Arc, Mutex};
use std::time::UNIX_EPOCH;

use zarr_array::documents::{ArrayKeys, KeyKind};
use zarr_array::driver::{Pipeline, StoredArray, for_each_index, lock};
use zarr_array::store::{ObjectInfo, StoreErrorKind};
use zarr_meta::{ArrayMetadata, ChunkCoord};

use crate::Result;
use crate::digest::digest;
use crate::plan::{AxisPartition, ChunkSet, linear, volume};
use crate::source::array::{Inventory, Opening};

/// Objects whose stamps are kept, 2 MiB of them. A change to any other shows only in the version.
const MAX_STAMPS: usize = 1 << 17;
/// Boxes of objects that have a version of their own.
const MAX_VERSIONS: u128 = 4096;
/// With so few objects, knowing the absent ones saves nothing.
const FEW_OBJECTS: u128 = 16;
/// A listing names so many objects in the time of one request for a single object, and so many in any case.
const LISTED_PER_PROBE: u128 = 64;
const PAGE: u128 = 1000;
/// A larger box of a snapshot is listed, as it may be sparse.
const MAX_SNAPSHOT_PROBES: u128 = 1 << 18;

/// What tells one version of an object from the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Stamp {
    kind: StampKind,
    digest: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum StampKind {
    Tag,
    SizeAndTime,
    Size,
}

impl Stamp {
    pub(super) fn of(info: &ObjectInfo) -> Self {
        let size = info.size.to_le_bytes();
        match (&info.tag, info.modified) {
            (Some(tag), _) => Self { kind: StampKind::Tag, digest: digest([tag]) },
            (None, Some(time)) => {
                let age = time.duration_since(UNIX_EPOCH).unwrap_or_else(|before| before.duration());
                Self {
                    kind: StampKind::SizeAndTime,
                    digest: digest([&size[..], &age.as_nanos().to_le_bytes()]),
                }
            }
            (None, None) => Self { kind: StampKind::Size, digest: digest([size]) },
        }
    }

    /// A listing and a read may tell different things of one object. Those can't be compared.
    pub(super) fn contradicts(self, other: Self) -> bool {
        self.kind == other.kind && self.digest != other.digest
    }
}

/// A digest of what tells one version of an object from the next: its tag, or else its size and time.
pub fn stamp(info: &ObjectInfo) -> u64 {
    Stamp::of(info).digest
}

/// What a listing says of one object.
pub(super) enum Listed {
    /// It was there, in this version if that was kept.
    Present(Option<Stamp>),
    Absent,
    /// There was no listing, or no room to keep this.
    Unknown,
}

/// The objects under the box that an array was opened for.
#[derive(Debug)]
pub(super) struct Listing {
    /// The objects on each axis, counted from the box's corner, and their indices in the whole grid.
    axes: Vec<AxisPartition>,
    objects: Vec<Range<u64>>,
    pub(super) is_listed: bool,
    /// Sorted by the object's number, and all of one kind. `None` once there are too many.
    stamps: Option<Vec<(u64, u64)>>,
    kind: StampKind,
    /// The sum of the objects' digests in each box of `step` objects.
    versions: Vec<u64>,
    step: Vec<u64>,
    pub(super) present: Option<Arc<ChunkSet>>,
    pub(super) inventory: Inventory,
}

impl Listing {
    /// Lists the array. Where the box is a small part of it, or the listing fails, it asks after each object of the
    /// box instead.
    pub(super) fn take(stored: &StoredArray, array: &ArrayMetadata, opening: &Opening) -> Result<Self> {
        let store = stored.store();
        // A snapshot can't change, and an update reads too little of it to be worth a listing.
        if opening.only.is_some() && store.is_versioned() {
            return Ok(Collector::new(stored, opening).listing);
        }
        let (mut collector, mut keys) =
            (Collector::new(stored, opening), ArrayKeys::new(&**store, stored.path(), array));
        let wanted = volume(&collector.listing.objects);
        let all =
            zarr_meta::product(stored.objects().axes().iter().map(|axis| AxisPartition::whole(axis).count()));
        // A snapshot answers from its manifests, and a listing would load those outside the box too.
        if store.is_versioned() && wanted <= (all / 2).min(MAX_SNAPSHOT_PROBES) {
            return Self::probe(stored, opening);
        }
        let most = wanted.saturating_mul(LISTED_PER_PROBE).saturating_add(PAGE);
        let mut listed = 0;
        let outcome = store.list_info(stored.path(), &mut |key, info| {
            if let KeyKind::Chunk(object) = keys.note(key, info.size) {
                collector.add(&object, &info);
            }
            listed += 1;
            if listed > most || opening.check_stop().is_err() {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        });
        opening.check_stop()?;
        match outcome {
            // A store that can't be listed may still be readable. If it isn't, the first read says why.
            Err(error) if matches!(error.kind(), StoreErrorKind::Unsupported | StoreErrorKind::Denied) => {
                return Ok(Collector::new(stored, opening).listing);
            }
            Ok(()) if listed <= most => {}
            _ => return Self::probe(stored, opening),
        }
        collector.listing.inventory.documents = keys.documents();
        collector.listing.inventory.other_files = keys.finish()?;
        Ok(collector.finish())
    }

    fn probe(stored: &StoredArray, opening: &Opening) -> Result<Self> {
        let collector = Collector::new(stored, opening);
        let objects = ChunkCoord::walk(collector.listing.objects.clone());
        let collector = Mutex::new(collector);
        Pipeline::for_store(&**stored.store()).run(objects, |object, _| {
            opening.check_stop()?;
            if let Some(info) = stored.store().stat(&stored.key(&object))? {
                lock(&collector).add(&object, &info);
            }
            Ok::<_, crate::Error>(())
        })?;
        Ok(collector.into_inner().unwrap_or_else(std::sync::PoisonError::into_inner).finish())
    }

    /// An object's place in C order. It wraps on a grid of over 2⁶⁴, which is all that a stamp needs.
    fn number(&self, object: &[u64]) -> u64 {
        let digits = object.iter().zip(&self.objects);
        digits.fold(0, |sum: u64, (index, all)| {
            sum.wrapping_mul((all.end - all.start) | 1).wrapping_add(index - all.start)
        })
    }

    fn holds(&self, object: &[u64]) -> bool {
        object.iter().zip(&self.objects).all(|(index, all)| all.contains(index))
    }

    pub(super) fn of(&self, object: &[u64]) -> Listed {
        if !self.is_listed || !self.holds(object) {
            return Listed::Unknown;
        }
        let Some(stamps) = &self.stamps else {
            return if self.inventory.absent == 0 { Listed::Present(None) } else { Listed::Unknown };
        };
        match stamps.binary_search_by_key(&self.number(object), |&(number, _)| number) {
            Ok(at) => Listed::Present(Some(Stamp { kind: self.kind, digest: stamps[at].1 })),
            Err(_) => Listed::Absent,
        }
    }

    /// The place in `versions` of a box of objects.
    fn version_at(&self, boxes: impl Iterator<Item = u64>) -> usize {
        let counts = self.axes.iter().zip(&self.step).map(|(axis, &step)| axis.count().div_ceil(step));
        linear(boxes.zip(counts)) as usize
    }

    /// The version of some elements, counted from the box's corner.
    pub(super) fn version(&self, region: &[Range<u64>]) -> u64 {
        let sides = self.axes.iter().zip(&self.step).zip(region);
        let boxes: Vec<_> = sides.map(|((axis, &step), side)| axis.grouped(step).covering(side)).collect();
        let mut sum = 0_u64;
        let Ok(()) = for_each_index(&boxes, |at| {
            sum = sum.wrapping_add(self.versions[self.version_at(at.iter().copied())]);
            Ok::<_, std::convert::Infallible>(())
        });
        sum
    }
}

/// A listing that is being taken.
struct Collector {
    listing: Listing,
    present: ChunkSet,
}

impl Collector {
    fn new(stored: &StoredArray, opening: &Opening) -> Self {
        let sides = stored.objects().axes().iter().zip(opening.region.iter());
        let axes: Vec<_> = sides.map(|(axis, side)| AxisPartition::new(axis, side.clone())).collect();
        let mut step = vec![1; axes.len()];
        let count = |step: &[u64], axis: usize| axes[axis].count().div_ceil(step[axis]);
        let all = |step: &[u64]| zarr_meta::product((0..axes.len()).map(|axis| count(step, axis)));
        while all(&step) > MAX_VERSIONS
            && let Some(longest) = (0..axes.len()).max_by_key(|&axis| count(&step, axis))
        {
            step[longest] = step[longest].saturating_mul(2);
        }
        let listing = Listing {
            objects: axes.iter().map(|axis| axis.chunks(&(0..axis.count()))).collect(),
            is_listed: false,
            stamps: Some(Vec::new()),
            kind: StampKind::Size,
            versions: vec![0; all(&step) as usize],
            step,
            present: None,
            inventory: Inventory::default(),
            axes: axes.clone(),
        };
        Self { listing, present: ChunkSet::empty(axes) }
    }

    fn add(&mut self, object: &[u64], info: &ObjectInfo) {
        let listing = &mut self.listing;
        if !listing.holds(object) {
            return;
        }
        let (stamp, number) = (Stamp::of(info), listing.number(object));
        let relative = object.iter().zip(&listing.objects).map(|(index, all)| index - all.start);
        self.present.insert(relative.clone());
        let at = listing.version_at(relative.zip(&listing.step).map(|(index, step)| index / step));
        listing.versions[at] =
            listing.versions[at].wrapping_add(digest([number, stamp.digest].map(u64::to_le_bytes)));
        let is_other_kind = listing.inventory.objects > 0 && stamp.kind != listing.kind;
        listing.stamps.take_if(|stamps| stamps.len() == MAX_STAMPS || is_other_kind);
        if let Some(stamps) = &mut listing.stamps {
            stamps.push((number, stamp.digest));
        }
        listing.kind = stamp.kind;
        listing.inventory.objects += 1;
        listing.inventory.bytes = listing.inventory.bytes.saturating_add(info.size);
    }

    fn finish(self) -> Listing {
        let Self { mut listing, mut present } = self;
        let all = volume(&listing.objects);
        listing.is_listed = true;
        listing.inventory.absent = all.saturating_sub(listing.inventory.objects.into());
        // Numbers that wrap may be shared.
        listing.stamps.take_if(|_| all > u128::from(u64::MAX >> 16));
        if let Some(stamps) = &mut listing.stamps {
            stamps.sort_unstable();
        }
        if all > FEW_OBJECTS && listing.inventory.absent >= all / 8 {
            present.tidy();
            listing.present = Some(Arc::new(present));
        }
        listing
    }
}
