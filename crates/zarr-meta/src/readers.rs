//! Which other readers open an array, so that a copy can say whom it loses.

use std::collections::BTreeMap;

use crate::json::Value;
use crate::{ArrayMetadata, CodecSpec, DataType, NodeMetadata, ZarrFormat};

/// A reader, with the codecs that it has beside `bytes` and `transpose`: by `id` in v2, and by name in v3.
struct Reader {
    name: &'static str,
    v2: &'static [&'static str],
    v3: &'static [&'static str],
}

const CORE: &[&str] = &["blosc", "crc32c", "gzip", "zstd"];

const READERS: [Reader; 2] = [
    Reader { name: "TensorStore", v2: &["blosc", "bz2", "gzip", "zlib", "zstd"], v3: CORE },
    Reader {
        name: "GDAL",
        v2: &[
            "blosc",
            "delta",
            "fixedscaleoffset",
            "gzip",
            "lz4",
            "lzma",
            "quantize",
            "shuffle",
            "zlib",
            "zstd",
        ],
        v3: CORE,
    },
];

/// It reads only v2.
const NETCDF_C: Reader =
    Reader { name: "netCDF-C", v2: &["blosc", "bz2", "fletcher32", "shuffle", "zlib", "zstd"], v3: &[] };

/// What zarr-python has as `numcodecs.<id>` in v3. In v2 it has any codec that is registered with numcodecs.
#[rustfmt::skip]
const NUMCODECS_IN_V3: [&str; 21] = [
    "adler32", "astype", "bitround", "blosc", "bz2", "crc32", "crc32c", "delta", "fixedscaleoffset", "fletcher32",
    "gzip", "jenkins_lookup3", "lz4", "lzma", "packbits", "pcodec", "quantize", "shuffle", "zfpy", "zlib", "zstd",
];

impl Reader {
    /// The first of the array's codecs that it lacks.
    fn lacks(&self, array: &ArrayMetadata) -> Option<CodecSpec> {
        let has = |codec: &CodecSpec| match (codec.name.as_str(), array.format()) {
            ("bytes" | "endian" | "transpose", _) => true,
            ("zstd", ZarrFormat::V2) if self.name == "TensorStore" => {
                codec.get("checksum").is_none_or(|checksum| *checksum == false)
            }
            (_, ZarrFormat::V2) => self.v2.contains(&codec.id()),
            (name, _) => self.v3.contains(&name),
        };
        array.chunk_codecs().into_iter().find(|codec| !has(codec))
    }
}

/// Warnings about readers that open a source but won't open its copy, each with the option that cures it.
///
/// `arrays` gives the place of each source array, its metadata and that of its copy. `nodes` gives the place
/// and the metadata of the copy's nodes. Places with the same problem share one warning.
pub fn reader_warnings<'a>(
    arrays: impl IntoIterator<Item = (String, &'a ArrayMetadata, &'a ArrayMetadata)>,
    nodes: impl IntoIterator<Item = (String, &'a NodeMetadata)>,
) -> Vec<String> {
    let of_arrays = arrays.into_iter().map(|(place, source, copy)| (place, array_problem(source, copy)));
    let of_nodes = nodes.into_iter().map(|(place, node)| (place, image_problem(node)));
    let mut places: BTreeMap<String, (String, usize)> = BTreeMap::new();
    for (place, problem) in of_arrays.chain(of_nodes) {
        if let Some(problem) = problem {
            places.entry(problem).and_modify(|(_, others)| *others += 1).or_insert((place, 0));
        }
    }
    let warning = |(problem, (first, others))| match others {
        0 => format!("{first}: {problem}"),
        _ => format!("{first} and {others} more: {problem}"),
    };
    places.into_iter().map(warning).collect()
}

fn array_problem(source: &ArrayMetadata, copy: &ArrayMetadata) -> Option<String> {
    let becomes_v3 = (source.format(), copy.format()) == (ZarrFormat::V2, ZarrFormat::V3);
    let is_nczarr = source.is_nczarr();
    if becomes_v3 {
        let is_v2_only =
            |codec: &CodecSpec| codec.id() != codec.name && !NUMCODECS_IN_V3.contains(&codec.id());
        if let Some(codec) = copy.chunk_codecs().into_iter().find(is_v2_only) {
            return Some(format!(
                "zarr-python has the codec {:?} only in Zarr v2; use --zarr-format 2",
                codec.id()
            ));
        }
        if is_nczarr {
            return Some(
                "netCDF-C wrote the source, and reads only Zarr v2; for it, use --zarr-format 2".into(),
            );
        }
    }

    let has = |array: &ArrayMetadata, name: &str| array.chunk_codecs().iter().any(|codec| codec.name == name);
    if copy.format() == ZarrFormat::V3 && has(copy, "bitround") && !has(source, "bitround") {
        return Some(r#"zarr-python has no codec "bitround"; for it, write "numcodecs.bitround""#.into());
    }

    let readers = READERS.iter().chain(is_nczarr.then_some(&NETCDF_C));
    let readers = readers.filter(|reader| reader.lacks(source).is_none());
    let lost: Vec<_> = readers.filter_map(|reader| Some((reader.name, reader.lacks(copy)?))).collect();
    let Some((_, codec)) = lost.first() else {
        let has_v2_type =
            matches!(source.data_type(), DataType::Struct(_) | DataType::NullTerminatedBytes(_));
        let problem =
            "TensorStore reads records and fixed-width bytes only in Zarr v2; for it, use --zarr-format 2";
        return (becomes_v3 && has_v2_type).then(|| problem.into());
    };
    let names: Vec<_> = lost.iter().map(|(name, _)| *name).collect();
    let is_inherited = source.chunk_codecs().iter().any(|own| own.id() == codec.id());
    let codec = if codec.name == "zstd" { "zstd with a checksum" } else { &codec.name };
    let or_format = match source.format() == copy.format() || !is_inherited {
        true => String::new(),
        false => format!(" or --zarr-format {}", source.format().number()),
    };
    Some(format!(
        "{} can read the source, but not the copy's codec {} in Zarr v{}; if that matters, use --codec zstd{or_format}",
        names.join(" and "),
        codec.escape_debug(),
        copy.format().number(),
    ))
}

/// A v2 group whose attributes [`adapt_ome`](crate::adapt_ome) had to leave under `ome`.
fn image_problem(node: &NodeMetadata) -> Option<String> {
    let NodeMetadata::Group(group) = node else { return None };
    let ome = group.attributes().get("ome").filter(|_| group.format() == ZarrFormat::V2)?;
    let is_image =
        ["multiscales", "plate", "well", "labels", "scene"].iter().any(|key| ome.get(key).is_some());
    let version = ome.get("version").and_then(Value::as_str).unwrap_or("without a version");
    is_image.then(|| {
        format!(
            "OME-Zarr {} has no form in Zarr v2, so viewers won't find the image; for them, use --zarr-format 3",
            version.escape_debug()
        )
    })
}
