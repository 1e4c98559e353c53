//! Warnings about readers that won't open a copy.

use zarr_meta::ZarrFormat::{V2, V3};
use zarr_meta::{GroupMetadata, ZarrFormat, reader_warnings};

use super::*;

fn warnings(source: &ArrayMetadata, format: ZarrFormat) -> Result<String> {
    let copy = source.clone().into_format(format)?;
    Ok(reader_warnings([("a".to_owned(), source, &copy)], []).join("\n"))
}

#[test]
fn a_lost_reader_is_named_with_the_cure() -> Result<()> {
    for (members, expected) in [
        (json!({"compressor": {"id": "zlib"}}), "a: TensorStore and GDAL can read the source"),
        (json!({"compressor": {"id": "bz2"}}), "a: TensorStore can read the source"),
        (json!({"compressor": {"id": "lz4"}}), "a: GDAL can read the source"),
        (json!({"compressor": {"id": "lzma"}}), "use --codec zstd or --zarr-format 2"),
        (json!({"compressor": {"id": "imagecodecs_jpeg"}}), "only in Zarr v2; use --zarr-format 2"),
        (json!({"attributes": {"_nczarr_array": {}}}), "netCDF-C"),
        (json!({"dtype": [["x", "<i4"]]}), "records and fixed-width bytes"),
        (json!({"dtype": "|S3"}), "records and fixed-width bytes"),
    ] {
        let source = v2(members)?;
        assert!(warnings(&source, V3)?.contains(expected), "{}", warnings(&source, V3)?);
        assert_eq!(warnings(&source, V2)?, "");
    }
    assert!(warnings(&v3(json!({"codecs": ["bytes", "crc32c"]}))?, V2)?.contains("--zarr-format 3"));
    Ok(())
}

#[test]
fn nothing_is_said_where_no_reader_is_lost() -> Result<()> {
    for id in ["blosc", "gzip", "zstd", "pcodec", "adler32"] {
        assert_eq!(warnings(&v2(json!({"compressor": {"id": id}}))?, V3)?, "");
    }
    Ok(())
}

#[test]
fn arrays_with_one_problem_share_a_warning() -> Result<()> {
    let source = v2(json!({"compressor": {"id": "zlib"}}))?;
    let copy = source.clone().into_format(V3)?;
    let warnings = reader_warnings(["a", "b", "c"].map(|place| (place.to_owned(), &source, &copy)), []);
    assert!(matches!(&warnings[..], [only] if only.starts_with("a and 2 more: ")), "{warnings:?}");
    Ok(())
}

#[test]
fn an_image_that_v2_has_no_form_for_is_reported() {
    for (format, count) in [(V2, 1), (V3, 0)] {
        let mut group = GroupMetadata::new(format);
        group.attributes_mut().insert("ome".into(), json!({"version": "0.6", "multiscales": []}));
        let warnings = reader_warnings([], [("image".to_owned(), &group.into())]);
        assert_eq!(warnings.iter().filter(|warning| warning.contains("OME-Zarr 0.6")).count(), count);
    }
}
