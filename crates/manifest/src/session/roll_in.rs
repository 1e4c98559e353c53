//! Rolling a dataset and filling the room from another one, as one step.

use zarr_array::store::join_key;
use zarr_array::{Array, Group, Raw};
use zarr_dataset::fit::{Conversion, Fit};
use zarr_meta::Region;

use super::contents::Arrays;
use super::{Roll, RollReport, Session};
use crate::Result;
use crate::error::invalid;

/// The most values that are held at a time, unless one chunk or shard has more.
const BLOCK_BYTES: u128 = 128 << 20;

impl Session {
    /// Rolls as [`roll`](Self::roll) does, then copies each rolled array's new values from the array of the same
    /// name in `new`. An amount of 0 stands for dropping as many of the first elements as `new` has. Values in
    /// another encoding, such as times in `hours since 2026-01-11`, are converted where that is exact.
    ///
    /// # Errors
    /// As `roll`, and if `new` lacks an array, has one of another shape or other units, has a value that the
    /// stored array can't hold, has other coordinates, or has times that are out of order. The session is then as
    /// it was.
    pub fn roll_in(&self, roll: &Roll, new: &Group) -> Result<RollReport> {
        let (mut roll, draft) = (roll.clone(), self.fork()?);
        let group = roll.group.trim_matches('/').to_owned();
        let stored = Arrays::of_session(self, &group)?;
        let added = Arrays::of_group(new, &stored, &roll.dimension)?;
        if roll.by == 0 {
            let (place, dimension) = (new.store().describe(new.path()), &roll.dimension);
            let length = added.length(dimension);
            let length = length.ok_or_else(|| {
                invalid!("no array in {place} has the dimension {dimension:?}; check its name")
            })?;
            roll.by = -(length as i64);
        }
        let mut report = draft.roll(&roll)?;

        let (before, room) = (stored.length(&roll.dimension).unwrap_or(0), report.vacated.clone());
        let (length, is_before) = (room.end - room.start, roll.by > 0);
        let staying = report.length - length;
        let kept = if is_before { 0..staying } else { before - staying..before };
        let fit = Fit {
            dimension: &roll.dimension,
            kept,
            is_before,
            length,
            is_partial: false,
            noun: "repository",
        };
        let fitted = fit.check(&stored, &added)?;

        for (path, conversion) in &fitted.arrays {
            let target = Array::open(draft.store(), &join_key(&group, path))?;
            let metadata = target.metadata();
            let sides = metadata.dimension_names().into_iter().zip(metadata.shape());
            let room: Region = sides
                .map(|(name, &len)| if name == Some(&roll.dimension) { room.clone() } else { 0..len })
                .collect();
            copy(added.array(path)?, conversion, &target, &room, room.clone())?;
        }
        let left_out = fitted.left_out.iter().map(|path| new.store().describe(&join_key(new.path(), path)));
        report.warnings.extend(
            left_out.map(|place| format!("{place} is left out, as the repository has no such array")),
        );
        report.warnings.extend(fitted.warnings);
        report.dates = fitted.dates;
        self.merge([&draft])?;
        Ok(report)
    }
}

/// Copies `part` of the room, in halves along chunk boundaries until it is small enough.
fn copy(source: &Array, conversion: &Conversion, target: &Array, room: &Region, part: Region) -> Result<()> {
    let metadata = target.metadata();
    let (grid, item) = (metadata.layout().write_grid(), metadata.data_type().size().unwrap_or(64));
    let chunks = grid.chunk_ranges(&part).into_iter().enumerate().find(|(_, side)| side.end - side.start > 1);
    let cut = chunks
        .and_then(|(axis, side)| Some((axis, grid.axes()[axis].span(side.start.midpoint(side.end))?.start)));
    if let Some((axis, cut)) = cut.filter(|_| part.element_count().saturating_mul(item as u128) > BLOCK_BYTES)
    {
        let (mut first, mut second) = (part.clone(), part);
        (first[axis].end, second[axis].start) = (cut, cut);
        copy(source, conversion, target, room, first)?;
        return copy(source, conversion, target, room, second);
    }
    let from =
        part.iter().zip(room.iter()).map(|(side, room)| side.start - room.start..side.end - room.start);
    let values = source.read_raw(from.collect::<Region>())?;
    if conversion.is_copy() {
        target.write_values(part, &values)?;
    } else if metadata.data_type().size().is_some() {
        let mut packed = Vec::with_capacity(values.iter().len() * item);
        for element in values.iter() {
            packed.extend(conversion.convert(element)?);
        }
        target.write_raw(part, Raw::Packed(&packed))?;
    } else {
        let items =
            values.iter().map(|element| conversion.convert(element)).collect::<Result<Vec<_>, _>>()?;
        target.write_raw(part, Raw::Items(&Vec::from_iter(items.iter().map(Vec::as_slice))))?;
    }
    Ok(())
}
