//! The attributes that place an array on a map, as GDAL, GeoZarr and STAC spell them.

use std::ops::Range;

use zarr_meta::Attributes;
use zarr_meta::json::{self, Value as Json, json};

/// Its six numbers are in another order than an affine's, and are text as a rule.
const GDAL: &str = "GeoTransform";
const TRANSFORMS: [&str; 4] = ["spatial:transform", "proj:transform", "transform", GDAL];
const SHAPES: [&str; 2] = ["spatial:shape", "proj:shape"];
const BOXES: [&str; 2] = ["spatial:bbox", "proj:bbox"];

/// What a selection keeps of an axis.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Side {
    pub kept: Range<u64>,
    pub length: u64,
}

impl Side {
    pub(super) fn is_whole(&self) -> bool {
        self.kept == (0..self.length)
    }

    fn count(&self) -> u64 {
        self.kept.end - self.kept.start
    }
}

/// The x axis, then the y axis.
pub(super) type Window = [Side; 2];

/// `[a, b, c, d, e, f]`, where `x = a * column + b * row + c` and `y = d * column + e * row + f`.
#[derive(Debug, Clone, Copy)]
struct Affine([f64; 6]);

impl Affine {
    fn read(key: &str, value: &Json) -> Option<Self> {
        let numbers: Vec<f64> = match value {
            Json::String(text) => {
                text.split_whitespace().map(|word| word.parse().ok()).collect::<Option<_>>()?
            }
            list => list.as_array()?.iter().map(json::as_f64).collect::<Option<_>>()?,
        };
        match numbers[..] {
            [c, a, b, f, d, e] if key == GDAL => Some(Self([a, b, c, d, e, f])),
            [a, b, c, d, e, f] | [a, b, c, d, e, f, 0.0, 0.0, 1.0] => Some(Self([a, b, c, d, e, f])),
            _ => None,
        }
    }

    fn at(self, column: f64, row: f64) -> [f64; 2] {
        let [a, b, c, d, e, f] = self.0;
        [a * column + b * row + c, d * column + e * row + f]
    }

    /// With its origin at the window's corner. GDAL describes a netCDF file from the top down even if its rows
    /// are stored from the bottom up, so where a coordinate runs against the transform, the far end counts.
    fn moved(self, window: &Window, ascends: [Option<bool>; 2]) -> Self {
        let [a, b, _, d, e, _] = self.0;
        let start = |axis: usize, step: f64| match ascends[axis] {
            Some(ascends) if b == 0.0 && d == 0.0 && ascends != (step > 0.0) => {
                window[axis].length - window[axis].kept.end
            }
            _ => window[axis].kept.start,
        };
        let [c, f] = self.at(start(0, a) as f64, start(1, e) as f64);
        Self([a, b, c, d, e, f])
    }

    /// Puts its origin into an attribute that it was read from, in that attribute's form.
    fn write_origin(self, key: &str, value: &mut Json) {
        let places = if key == GDAL { [0, 3] } else { [2, 5] };
        let origin = places.into_iter().zip(self.at(0.0, 0.0));
        if let Some(text) = value.as_str() {
            let mut words = Vec::from_iter(text.split_whitespace().map(str::to_owned));
            origin.for_each(|(place, number)| words[place] = format!("{number:?}"));
            *value = words.join(" ").into();
        } else {
            origin.for_each(|(place, number)| value[place] = json::number(number));
        }
    }

    /// `[x min, y min, x max, y max]` of so many columns and rows.
    fn extent(self, columns: f64, rows: f64) -> Json {
        let corners = [self.at(0.0, 0.0), self.at(columns, 0.0), self.at(0.0, rows), self.at(columns, rows)];
        let least = |axis: usize| corners.iter().map(|corner| corner[axis]).fold(f64::INFINITY, f64::min);
        let most = |axis: usize| corners.iter().map(|corner| corner[axis]).fold(f64::NEG_INFINITY, f64::max);
        json!([least(0), least(1), most(0), most(1)])
    }
}

/// The attributes among these that a selection may put out of date.
pub fn keys_in(attributes: &Attributes) -> Vec<&'static str> {
    // A plain `transform` could be anything, but rasterio's comes with a `crs`.
    let is_there =
        |key: &&str| attributes.contains_key(*key) && (*key != "transform" || attributes.contains_key("crs"));
    TRANSFORMS.into_iter().chain(SHAPES).chain(BOXES).filter(is_there).collect()
}

/// Makes the attributes describe the window. Gives the names of those that it can't.
pub(super) fn follow(
    attributes: &mut Attributes,
    window: &Window,
    ascends: [Option<bool>; 2],
) -> Vec<&'static str> {
    let is_affine = attributes.get("spatial:transform_type").is_none_or(|kind| kind == "affine");
    // A grid of nodes ends at the centre of its last cell.
    let is_nodes = attributes.get("spatial:registration").is_some_and(|kind| kind == "node");
    let [columns, rows] = window.each_ref().map(|side| side.count().saturating_sub(is_nodes.into()) as f64);
    let (mut transform, mut stale) = (None, Vec::new());
    for key in keys_in(attributes) {
        let value = &mut attributes[key];
        let length = value.as_array().map_or(0, Vec::len);
        if TRANSFORMS.contains(&key)
            && is_affine
            && let Some(old) = Affine::read(key, value)
        {
            let new = old.moved(window, ascends);
            new.write_origin(key, value);
            transform.get_or_insert(new);
        } else if SHAPES.contains(&key) && length == 2 {
            *value = json!([window[1].count(), window[0].count()]);
        } else if let Some(transform) = transform.filter(|_| BOXES.contains(&key) && length == 4) {
            *value = transform.extent(columns, rows);
        } else {
            stale.push(key);
        }
    }
    stale
}
