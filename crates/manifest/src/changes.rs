//! What a writer touched, and when two writers conflict.

use std::collections::{BTreeMap, BTreeSet};

use crate::boxes::BoxSet;
use crate::conflict::{Conflict, ConflictKind};
use crate::path::{ancestors, relative, split, stem};
use crate::tree::Bounds;
use crate::wire::{Decoded, Decoder, Encoder};

/// Boxes kept for one array. Past that they are coarsened, which can report a conflict between scattered
/// writes that only interleave, but never misses one.
const MAX_BOXES: usize = 16 << 10;

/// The things that a writer touched, deletes of absent things included.
#[derive(Debug, Clone, Default)]
pub(crate) struct Changes {
    /// Paths with everything under them.
    pub(crate) claims: BTreeSet<String>,
    /// Groups that were rolled. An array that another writer adds to one would miss the roll.
    pub(crate) rolls: BTreeSet<String>,
    pub(crate) files: BTreeSet<String>,
    /// By array, in its tree's coordinates.
    pub(crate) chunks: BTreeMap<String, BoxSet>,
}

impl Changes {
    pub(crate) fn is_empty(&self) -> bool {
        self.claims.is_empty() && self.files.is_empty() && self.chunks.is_empty()
    }

    pub(crate) fn is_claimed(&self, path: &str) -> bool {
        ancestors(path).any(|path| self.claims.contains(path))
    }

    pub(crate) fn claim(&mut self, path: &str) {
        self.chunks.remove(path);
        self.claims.insert(path.to_owned());
    }

    pub(crate) fn touch_chunks(&mut self, array: &str, bounds: Bounds) {
        if let Some(boxes) = self.chunks.get_mut(array) {
            boxes.add(bounds);
            boxes.coarsen(MAX_BOXES);
        } else if !self.is_claimed(array) {
            self.chunks.entry(array.to_owned()).or_default().add(bounds);
        }
    }

    /// All that any of them touched.
    pub(crate) fn union<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut all = Self::default();
        parts.into_iter().for_each(|part| all.extend(part));
        let claims = &all.claims;
        let is_free = |path: &str| !ancestors(path).any(|path| claims.contains(path));
        all.files.retain(|key| is_free(split(key).0));
        all.chunks.retain(|array, _| is_free(array));
        all.chunks.values_mut().for_each(BoxSet::join);
        all
    }

    pub(crate) fn extend(&mut self, other: &Self) {
        other.claims.iter().for_each(|path| self.claim(path));
        self.rolls.extend(other.rolls.iter().cloned());
        self.files.extend(other.files.iter().cloned());
        for (array, boxes) in &other.chunks {
            let set = self.chunks.entry(array.clone()).or_default();
            if !set.extend(boxes, MAX_BOXES) {
                self.claim(array);
            }
        }
    }

    /// Adds the conflicts with another writer to `found`. Two writes of a file don't conflict if `agree`
    /// says that they came to the same.
    pub(crate) fn conflicts(
        &self,
        other: &Self,
        agree: impl Fn(&str) -> bool,
        found: &mut BTreeSet<Conflict>,
    ) {
        let mut report = |path: &String, kind| found.insert(Conflict { path: path.clone(), kind });
        for (claimer, writer) in [(self, other), (other, self)] {
            for path in claimer.claims.iter().filter(|path| writer.touches(path)) {
                report(path, ConflictKind::Node);
            }
            let is_rolled = |path: &&String| writer.rolls.iter().any(|group| relative(path, group).is_some());
            for path in claimer.claims.iter().filter(is_rolled) {
                report(path, ConflictKind::Node);
            }
        }
        for key in self.files.intersection(&other.files).filter(|key| !agree(key)) {
            report(key, ConflictKind::Document);
        }
        for (array, ours) in &self.chunks {
            if other.chunks.get(array).is_some_and(|theirs| ours.meets(theirs)) {
                report(array, ConflictKind::Chunks);
            }
        }
    }

    /// Whether anything at or under `path` was touched, claims above it aside.
    fn touches(&self, path: &str) -> bool {
        let stem = stem(path);
        let next = [
            self.claims.range(stem.clone()..).next(),
            self.files.range(stem.clone()..).next(),
            self.chunks.range(stem.clone()..).next().map(|(array, _)| array),
        ];
        self.claims.contains(path)
            || self.files.contains(path)
            || self.chunks.contains_key(path)
            || next.into_iter().flatten().any(|key| key.starts_with(&stem))
    }

    pub(crate) fn encode(&self) -> Encoder {
        let mut to = Encoder::default();
        to.list(&self.claims, |to, path| to.text(path));
        to.list(&self.rolls, |to, group| to.text(group));
        to.list(&self.files, |to, key| to.text(key));
        to.list(&self.chunks, |to, (array, boxes)| {
            to.text(array);
            boxes.encode(to);
        });
        to.no_extras();
        to
    }

    pub(crate) fn decode(from: &mut Decoder) -> Decoded<Self> {
        let texts = |from: &mut Decoder| from.sorted_list(u64::MAX, |_, text| Ok(text));
        let changes = Self {
            claims: texts(from)?,
            rolls: texts(from)?,
            files: texts(from)?,
            chunks: from.sorted_list(u64::MAX, |from, array| Ok((array, BoxSet::decode(from)?)))?,
        };
        from.skip_extras().map(|()| changes)
    }
}

#[cfg(test)]
mod tests {
    use super::Changes;
    use crate::wire::{self, Fault};

    #[test]
    fn a_repeated_claim_is_refused_at_once() {
        let claims = |first, second| wire::whole(&[2, 1, first, 1, second, 0, 0, 0, 0], Changes::decode);
        assert_eq!(claims(b'a', b'b').unwrap().claims.len(), 2);
        assert!(matches!(claims(b'a', b'a'), Err(Fault::Malformed("a list is out of order"))));
    }
}
