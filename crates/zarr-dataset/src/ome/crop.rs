//! Cropping an image: the box of each level, and the metadata that follows.

use std::collections::BTreeMap;
use std::ops::Range;

use zarr_meta::json::Value as Json;
use zarr_meta::{Attributes, Region};

use super::image::{AxisKind, Image, Images, Level, Placement};
use super::metadata_mut;

/// An edge this close to a pixel's is on it. Scales are often written with a few digits only.
const SLACK: f64 = 1e-3;

impl Images {
    /// The box of every level, by path: the fewest pixels that cover what is chosen of the finest. `choose` is asked
    /// for that with the finest level's path. Labels follow their image.
    ///
    /// # Errors
    /// Those of `choose`.
    pub fn boxes<E>(
        &self,
        mut choose: impl FnMut(&str) -> Result<Region, E>,
    ) -> Result<BTreeMap<String, Region>, E> {
        let mut boxes: BTreeMap<String, Region> = BTreeMap::new();
        for image in &self.all {
            let finest = match image.labelled.map(|labelled| &self.all[labelled]) {
                Some(labelled) => image.under(labelled, &boxes[labelled.finest()]),
                None => choose(image.finest())?,
            };
            for level in &image.levels {
                let side = |axis: usize| level.covering(&image.levels[0], axis, &finest[axis]);
                boxes.entry(level.path.clone()).or_insert_with(|| (0..finest.len()).map(side).collect());
            }
        }
        Ok(boxes)
    }
}

/// The pixels, of so many, that lie between two edges.
fn between(low: f64, high: f64, length: u64) -> Range<u64> {
    let start = ((low + SLACK).floor() as u64).min(length);
    start..((high - SLACK).ceil() as u64).clamp(start, length)
}

/// The pixels of a coarser axis that cover `side`, where each spans `ratio` finer ones from the same corner.
fn in_proportion(side: &Range<u64>, ratio: f64, length: u64) -> Range<u64> {
    if side.is_empty() || length == 0 {
        return 0..0;
    }
    // A level that was rounded down lacks the last few pixels, and shows its own last for them.
    let pixels = between(side.start as f64 / ratio, side.end as f64 / ratio, length);
    let start = pixels.start.min(length - 1);
    start..pixels.end.max(start + 1)
}

/// Whether one length is the other over `ratio`, rounded either way.
fn spans_the_same(fine: u64, coarse: u64, ratio: f64) -> bool {
    (fine as f64 / ratio - coarse as f64).abs() < 1.0 + SLACK
}

impl Level {
    fn covering(&self, finest: &Self, axis: usize, side: &Range<u64>) -> Range<u64> {
        let (fine, coarse) = (finest.shape[axis], self.shape[axis]);
        if *side == (0..fine) {
            return 0..coarse;
        }
        if fine == coarse {
            return side.clone();
        }
        // Some writers give every level the same scale; then only the shapes tell.
        let stated = self.placement.as_ref().zip(finest.placement.as_ref());
        let stated = stated.map(|(own, finest)| own.scale[axis] / finest.scale[axis]);
        let ratio = stated.filter(|&ratio| ratio != 1.0 && spans_the_same(fine, coarse, ratio));
        in_proportion(side, ratio.unwrap_or(fine as f64 / coarse as f64), coarse)
    }
}

impl Image {
    fn finest_placement(&self) -> Option<Placement> {
        Some(self.levels[0].placement.as_ref()?.then(&self.outer))
    }

    /// The box of these labels that lies over a box of their image. They may be coarser, or cover only a part of it.
    fn under(&self, image: &Self, chosen: &Region) -> Region {
        let placements = self.finest_placement().zip(image.finest_placement());
        let side = |(own, &length): (usize, &u64)| {
            let Some(theirs) = image.axis(&self.axes[own].name) else { return 0..length };
            let (side, all) = (&chosen[theirs], image.levels[0].shape[theirs]);
            if length == all {
                return side.clone();
            }
            // A length of 1 stands for all of the image's axis.
            if length == 1 || *side == (0..all) {
                return 0..length;
            }
            let Some((labels, image)) = &placements else {
                return in_proportion(side, all as f64 / length as f64, length);
            };
            let ratio = labels.scale[own] / image.scale[theirs];
            if spans_the_same(all, length, ratio) {
                return in_proportion(side, ratio, length);
            }
            let edge = |pixel: u64| {
                let place = (pixel as f64 - 0.5) * image.scale[theirs] + image.translation[theirs];
                (place - labels.translation[own]) / labels.scale[own] + 0.5
            };
            between(edge(side.start), edge(side.end), length)
        };
        self.levels[0].shape.iter().enumerate().map(side).collect()
    }

    /// Makes the attributes of its group follow the boxes of its levels. Gives `false` if a level has moved, and has
    /// no translation that could say so. `channels` are the runs that are picked, if there are several.
    pub fn follow<'a>(
        &self,
        attributes: &mut Attributes,
        box_of: impl Fn(&str) -> &'a Region,
        channels: Option<&[Range<u64>]>,
    ) -> bool {
        let has_moved = |level: &Level| box_of(&level.path).iter().any(|side| side.start > 0);
        let mut is_placed = true;
        // Readers want a translation on every level or on none.
        if self.levels.iter().any(has_moved) {
            for level in &self.levels {
                let Some(mut placement) = level.placement.clone() else {
                    is_placed = false;
                    continue;
                };
                for (axis, side) in box_of(&level.path).iter().enumerate() {
                    // A channel has no position.
                    if self.axes[axis].kind != AxisKind::Channel {
                        placement.translation[axis] += side.start as f64 * placement.scale[axis];
                    }
                }
                self.entry(attributes)["datasets"][level.nth]["coordinateTransformations"] =
                    placement.to_json();
            }
        }
        if let Some(omero) = metadata_mut(attributes).get_mut("omero").filter(|_| self.nth == 0) {
            self.follow_in_omero(omero, box_of(self.finest()), channels);
        }
        is_placed
    }

    fn follow_in_omero(&self, omero: &mut Json, chosen: &Region, listed: Option<&[Range<u64>]>) {
        for ((axis, side), &length) in self.axes.iter().zip(chosen.iter()).zip(&self.levels[0].shape) {
            if *side == (0..length) && (listed.is_none() || axis.kind != AxisKind::Channel) {
                continue;
            }
            let default = match axis.kind {
                AxisKind::Time => "/rdefs/defaultT",
                AxisKind::Space if axis.name.eq_ignore_ascii_case("z") => "/rdefs/defaultZ",
                AxisKind::Channel => {
                    if let Some(channels) = omero.get_mut("channels").and_then(Json::as_array_mut) {
                        let picked = listed.unwrap_or(std::slice::from_ref(side)).iter().cloned();
                        let known = picked.flat_map(|run| run.map_while(|nth| channels.get(nth as usize)));
                        *channels = Vec::from_iter(known.cloned());
                    }
                    continue;
                }
                _ => continue,
            };
            if let Some(default) = omero.pointer_mut(default)
                && let Some(plane) = default.as_u64()
            {
                *default = plane.min(side.end.saturating_sub(1)).saturating_sub(side.start).into();
            }
        }
    }
}
