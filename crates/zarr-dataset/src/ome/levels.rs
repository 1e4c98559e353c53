//! Building a pyramid: how each level follows from the one above it, and the metadata that says so.

use std::f64::consts::SQRT_2;

use zarr_meta::json::{Value as Json, json};
use zarr_meta::{Attributes, ZarrFormat, text};

use super::image::{AxisKind, Image, Placement};
use super::member;
use crate::Result;
use crate::error::invalid;

/// How a pyramid is to grow.
#[derive(Debug, Clone, Copy)]
pub struct Growth<'a> {
    /// The levels in all. Without it they go on until one fits in a chunk.
    pub count: Option<usize>,
    /// By axis; the others get 1. Without them, the finest axes of space are halved.
    pub factors: Option<&'a [(String, u64)]>,
    /// The edges of a chunk.
    pub chunk: &'a [u64],
}

impl Image {
    /// For each level after the finest, its factors to the one above.
    ///
    /// # Errors
    /// If the factors don't suit the image, or it is too small for so many levels.
    pub fn steps(&self, growth: Growth<'_>) -> Result<Vec<Vec<u64>>> {
        let asked = growth.factors.map(|factors| self.factors_by_axis(factors)).transpose()?;
        let shrinks = |axis: usize| match &asked {
            Some(factors) => factors[axis] > 1,
            None => self.axes[axis].kind == AxisKind::Space,
        };
        let (mut shape, mut sizes, mut steps) =
            (self.levels[0].shape.clone(), self.pixel_sizes(), Vec::new());
        if !(0..shape.len()).any(shrinks) {
            return Err(invalid!("no axis would shrink; name those that should, as in --factors y=2,x=2"));
        }
        loop {
            let open = Vec::from_iter((0..shape.len()).filter(|&axis| shrinks(axis) && shape[axis] > 1));
            // Chunks of single planes say nothing of how many planes a level should have.
            let fits = |&axis: &usize| shape[axis] <= growth.chunk[axis] || growth.chunk[axis] == 1;
            match growth.count {
                None if open.iter().all(fits) => return Ok(steps),
                Some(count) if steps.len() + 1 >= count => return Ok(steps),
                Some(count) if open.is_empty() => {
                    let most = steps.len() + 1;
                    return Err(invalid!(
                        "this image is too small for {count} levels; give --levels {most} or fewer, or auto"
                    ));
                }
                _ => {}
            }
            let finest = open.iter().map(|&axis| sizes[axis]).fold(f64::INFINITY, f64::min);
            let mut step = vec![1; shape.len()];
            for axis in open {
                // Past the square root of 2, pixels come nearer to cubes if the axis waits.
                let by_size = if sizes[axis] <= finest * SQRT_2 { 2 } else { 1 };
                step[axis] = asked.as_ref().map_or(by_size, |factors| factors[axis]);
                shape[axis] = shape[axis].div_ceil(step[axis]);
                sizes[axis] *= step[axis] as f64;
            }
            steps.push(step);
        }
    }

    /// The steps of these labels, from those of their image.
    pub fn steps_like(&self, image: &Self, steps: &[Vec<u64>]) -> Vec<Vec<u64>> {
        let own = |step: &Vec<u64>| {
            self.axes.iter().map(|axis| image.axis(&axis.name).map_or(1, |theirs| step[theirs])).collect()
        };
        steps.iter().map(own).collect()
    }

    fn factors_by_axis(&self, named: &[(String, u64)]) -> Result<Vec<u64>> {
        let mut factors = vec![1; self.axes.len()];
        for (name, factor) in named {
            let Some(axis) = self.axis(name) else {
                let names = Vec::from_iter(self.axes.iter().map(|axis| axis.name.as_str()));
                return Err(match text::closest(name, names.iter().copied()) {
                    Some(near) if name.len() > 1 => {
                        invalid!("the factors name no axis {name:?}; did you mean {near:?}?")
                    }
                    _ => invalid!("the factors name the axis {name:?}, but this image has {names:?}"),
                });
            };
            if *factor > 1 && self.axes[axis].kind == AxisKind::Channel {
                return Err(invalid!(
                    "levels can't blend the channels of {name:?}; leave it out of the factors"
                ));
            }
            factors[axis] = *factor;
        }
        Ok(factors)
    }

    /// The edges of a pixel of the finest level; in metres, if each axis of space has a known unit.
    fn pixel_sizes(&self) -> Vec<f64> {
        let own = self.levels[0].placement.clone().unwrap_or_else(|| Placement::identity(self.axes.len()));
        let sizes = own.then(&self.outer).scale;
        let in_metres = self.axes.iter().zip(&sizes).map(|(axis, size)| match axis.kind {
            AxisKind::Space => Some(size * metres(axis.unit.as_deref()?)?),
            _ => Some(*size),
        });
        in_metres.collect::<Option<_>>().unwrap_or(sizes)
    }

    /// Lists new levels in its group's attributes, in place of all but the finest, and gives their paths. With
    /// `is_centred` a pixel stands for its whole block, and otherwise for the block's first pixel.
    ///
    /// # Errors
    /// If the metadata is of a kind that can't place them.
    pub fn list_levels(
        &self,
        attributes: &mut Attributes,
        steps: &[Vec<u64>],
        method: &str,
        is_centred: bool,
    ) -> Result<Vec<String>> {
        let Some(mut placement) = self.levels[0].placement.clone().filter(|_| self.nth == 0) else {
            return Err(invalid!(
                "levels can be built only for a group with one image of OME-Zarr 0.4 or 0.5, placed by a scale and \
                 a translation; build them from its finest array, {:?}",
                self.finest()
            ));
        };
        let entry = self.entry(attributes);
        let mut datasets = vec![entry["datasets"][self.levels[0].nth].take()];
        datasets[0]["coordinateTransformations"] = placement.to_json();
        let finest = member("", datasets[0]["path"].as_str().unwrap_or_default());
        let mut paths = Vec::new();
        for step in steps {
            for (axis, &factor) in step.iter().enumerate() {
                if is_centred {
                    placement.translation[axis] += (factor - 1) as f64 / 2.0 * placement.scale[axis];
                }
                placement.scale[axis] *= factor as f64;
            }
            let name = level_name(&finest, datasets.len());
            paths.push(member(&self.group, &name));
            datasets.push(json!({ "path": name, "coordinateTransformations": placement.to_json() }));
        }
        entry["datasets"] = datasets.into();
        entry["type"] = method.into();
        // It told how the old levels were made.
        if let Some(entry) = entry.as_object_mut() {
            entry.shift_remove("metadata");
        }
        Ok(paths)
    }
}

fn metres(unit: &str) -> Option<f64> {
    Some(match unit {
        "picometer" => 1e-12,
        "angstrom" => 1e-10,
        "nanometer" => 1e-9,
        "micrometer" => 1e-6,
        "millimeter" => 1e-3,
        "centimeter" => 1e-2,
        "meter" => 1.0,
        "kilometer" => 1e3,
        _ => return None,
    })
}

/// The name of the `nth` level, after that of the finest: `s0` is followed by `s1`.
fn level_name(finest: &str, nth: usize) -> String {
    let stem = finest.trim_end_matches(|letter: char| letter.is_ascii_digit());
    match finest[stem.len()..].parse::<u32>() {
        Ok(first) if !stem.contains('/') => format!("{stem}{}", u64::from(first) + nth as u64),
        _ => nth.to_string(),
    }
}

/// The attributes of a group whose array `0` is an image with these axes. Its pixels have the size 1, and the first
/// lies at `corner`.
///
/// # Errors
/// If an image can't have such axes.
pub fn as_image(names: &[Option<&str>], corner: &[u64], format: ZarrFormat) -> Result<Attributes> {
    let Some(names) = names.iter().copied().collect::<Option<Vec<_>>>() else {
        return Err(invalid!(
            "levels need a name for each axis, such as z, y and x; set the array's dimension_names, or \
             _ARRAY_DIMENSIONS in Zarr v2"
        ));
    };
    let kinds = Vec::from_iter(names.iter().map(|name| AxisKind::by_name(name).unwrap_or(AxisKind::Space)));
    let count = |kind: AxisKind| kinds.iter().filter(|&&other| other == kind).count();
    let is_repeated = (1..names.len()).any(|axis| names[..axis].contains(&names[axis]));
    if !(2..=3).contains(&count(AxisKind::Space))
        || count(AxisKind::Time).max(count(AxisKind::Channel)) > 1
        || is_repeated
    {
        return Err(invalid!(
            "an image has two or three axes of space, and at most one each of time (t, time) and channel (c, \
             channel, band), but this array has {names:?}"
        ));
    }
    if !kinds.is_sorted() {
        let mut order = Vec::from_iter(0..names.len());
        order.sort_by_key(|&axis| kinds[axis]);
        let order = Vec::from_iter(order.into_iter().map(|axis| names[axis])).join(",");
        return Err(invalid!("an image has time first, then channels, then space; add --transpose {order}"));
    }
    let mut placement = Placement::identity(names.len());
    let mut axes = Vec::new();
    for (axis, name) in names.iter().enumerate() {
        let kind = match kinds[axis] {
            AxisKind::Time => "time",
            AxisKind::Channel => "channel",
            _ => "space",
        };
        axes.push(json!({ "name": name, "type": kind }));
        if kinds[axis] != AxisKind::Channel {
            placement.translation[axis] = corner[axis] as f64;
        }
    }
    let datasets = json!([{ "path": "0", "coordinateTransformations": placement.to_json() }]);
    let (key, value): (&str, Json) = match format {
        ZarrFormat::V2 => ("multiscales", json!([{ "version": "0.4", "axes": axes, "datasets": datasets }])),
        _ => ("ome", json!({ "version": "0.5", "multiscales": [{ "axes": axes, "datasets": datasets }] })),
    };
    Ok(Attributes::from_iter([(key.to_owned(), value)]))
}
