//! From a location, as users write it, to a store.

use std::borrow::Cow;
use std::sync::Arc;

use percent_encoding::percent_decode_str;

#[cfg(feature = "cloud")]
use super::cloud::{self, Cloud, Settings};
use super::{LocalStore, Store, StoreError, StoreErrorKind, StoreOptions, StoreResult};

const SCHEMES: [&str; 11] =
    ["file", "http", "https", "s3", "s3a", "gs", "gcs", "az", "azure", "abfs", "abfss"];

/// The store at a location. Only an archive is read at this point.
///
/// | Location | Store | Feature |
/// |---|---|---|
/// | `data.zarr`, `file:///data.zarr` | A folder | |
/// | `s3://bucket/path`, `gs://bucket/path`, `az://container/path` | A cloud's objects | `cloud` |
/// | `https://host/path` | A web server's files, read only | `cloud` |
/// | Any of these that ends in `.zip`, or goes on into one | The archive, read only | `zip` |
///
/// ```
/// use zarr_array::store::{self, StoreOptions};
///
/// let store = store::open("file:///data/sea%20ice.zarr", &StoreOptions::new())?;
/// assert_eq!(store.describe("zarr.json"), "/data/sea ice.zarr/zarr.json");
/// # Ok::<(), store::StoreError>(())
/// ```
///
/// # Errors
/// [`StoreErrorKind::Invalid`] if the location or an option is not valid, and [`StoreErrorKind::Unsupported`]
/// if it needs a feature that is off.
pub fn open(location: &str, options: &StoreOptions) -> StoreResult<Arc<dyn Store>> {
    let location = Location::parse(location, options)?;
    let mut start = 0;
    for name in location.path.split(std::path::is_separator) {
        let (folder, inside) = (&location.path[..start], &location.path[start + name.len()..]);
        start += name.len() + 1;
        if !name.rsplit_once('.').is_some_and(|(_, ending)| ending.eq_ignore_ascii_case("zip")) {
            continue;
        }
        let (folder, name) = (location.store(folder)?, location.text(name));
        if folder.stat(&name)?.is_some() {
            return archive(folder, &name, location.text(inside).trim_matches(std::path::is_separator));
        }
        // A folder may be named like an archive, but nobody who asks for a new archive wants one.
        if !folder.list_dir(&name).is_ok_and(|listing| listing != Default::default()) {
            let message = "there is no such archive; one can be read but not written, so write to a folder";
            return Err(StoreError::new(StoreErrorKind::Invalid, folder.describe(&name), message));
        }
    }
    location.store(&location.path)
}

#[cfg(feature = "zip")]
fn archive(folder: Arc<dyn Store>, name: &str, inside: &str) -> StoreResult<Arc<dyn Store>> {
    let archive = super::ZipStore::open(folder, name)?;
    let root = archive.find(&inside.replace(std::path::MAIN_SEPARATOR, "/"));
    Ok(Arc::new(super::Prefixed::new(Arc::new(archive), &root)))
}

#[cfg(not(feature = "zip"))]
fn archive(folder: Arc<dyn Store>, name: &str, _: &str) -> StoreResult<Arc<dyn Store>> {
    Err(feature_off(&folder.describe(name), "zip"))
}

#[cfg(not(all(feature = "zip", feature = "cloud")))]
fn feature_off(place: &str, feature: &str) -> StoreError {
    StoreError::new(
        StoreErrorKind::Unsupported,
        place,
        format!("this needs a build with the `{feature}` feature"),
    )
}

struct Location<'a> {
    /// In lower case, and `file` for a plain path.
    scheme: String,
    /// The bucket, or the host with any user and password.
    #[cfg_attr(not(feature = "cloud"), expect(dead_code))]
    host: &'a str,
    /// Plain text, but percent-encoded for a web server. A bucket's keys may hold `%`, `?` and `#`.
    path: Cow<'a, str>,
    #[cfg_attr(not(feature = "cloud"), expect(dead_code))]
    query: &'a str,
    /// The location without what could be a credential.
    shown: String,
    #[cfg(feature = "cloud")]
    settings: Settings,
}

impl<'a> Location<'a> {
    fn parse(text: &'a str, options: &StoreOptions) -> StoreResult<Self> {
        let is_scheme = |scheme: &str| {
            scheme.len() > 1 && scheme.bytes().all(|b| b.is_ascii_alphanumeric() || b"+-:".contains(&b))
        };
        let url = text.split_once("://").filter(|(scheme, _)| is_scheme(scheme));
        let (scheme, rest) =
            url.map_or(("file".to_owned(), text), |(scheme, rest)| (scheme.to_ascii_lowercase(), rest));
        let (rest, query) = match &*scheme {
            "http" | "https" => rest.split_at(rest.find(['?', '#']).unwrap_or(rest.len())),
            _ => (rest, ""),
        };
        let (host, path) = match (&*scheme, url) {
            (_, None) => ("", rest.into()),
            ("file", _) => ("", file_path(rest)),
            _ => rest.split_once('/').map_or((rest, "".into()), |(host, path)| (host, path.into())),
        };
        // A password may hold a slash, so all before the last `@` is suspect.
        let public = |text: &'a str| {
            text.split('?').next().and_then(|text| text.rsplit('@').next()).unwrap_or_default()
        };
        let shown = if scheme == "file" { text.to_owned() } else { format!("{scheme}://{}", public(rest)) };
        let invalid = |place: &str, message: String| StoreError::new(StoreErrorKind::Invalid, place, message);
        if text.is_empty() {
            return Err(invalid("\"\"", "the location is empty; give a path or a URL".to_owned()));
        }
        if !SCHEMES.contains(&&*scheme) {
            return Err(invalid(
                &shown,
                "this kind of URL is unknown; use a path, s3://, gs://, az:// or https://".to_owned(),
            ));
        }
        // Python's pathlib does this to a URL, and writing there would make a folder named `s3:`.
        if let Some((scheme, rest)) =
            text.split_once(":/").filter(|(scheme, _)| url.is_none() && SCHEMES[1..].contains(scheme))
        {
            return Err(invalid(
                &format!("{scheme}:/{}", public(rest)),
                format!("a URL has two slashes: {scheme}://"),
            ));
        }
        #[cfg(feature = "cloud")]
        let settings = Settings::new(options).map_err(|failure| invalid(&shown, failure.message))?;
        #[cfg(not(feature = "cloud"))]
        if let Some((key, _)) = options.iter().next() {
            return Err(feature_off(&format!("the storage option {key}"), "cloud"));
        }
        Ok(Self {
            scheme,
            host,
            path,
            query,
            shown,
            #[cfg(feature = "cloud")]
            settings,
        })
    }

    /// A part of the path, as plain text.
    fn text<'b>(&self, part: &'b str) -> Cow<'b, str> {
        if self.scheme.starts_with("http") {
            percent_decode_str(part).decode_utf8_lossy()
        } else {
            part.into()
        }
    }

    /// The store at `path` on the same disk, server or bucket.
    fn store(&self, path: &str) -> StoreResult<Arc<dyn Store>> {
        match &*self.scheme {
            "file" => Ok(Arc::new(LocalStore::new(path))),
            #[cfg(feature = "cloud")]
            scheme @ ("http" | "https") => cloud::web(
                &format!("{scheme}://{}/{path}{}", self.host, self.query),
                &self.shown,
                &self.settings,
            ),
            #[cfg(feature = "cloud")]
            scheme => {
                let cloud = match scheme {
                    "s3" | "s3a" => Cloud::S3,
                    "gs" | "gcs" => Cloud::Google,
                    _ => Cloud::Azure,
                };
                cloud::bucket(cloud, scheme, self.host, path.trim_matches('/'), &self.settings)
            }
            #[cfg(not(feature = "cloud"))]
            _ => Err(feature_off(&self.shown, "cloud")),
        }
    }
}

/// The path in what follows `file://`.
fn file_path(rest: &str) -> Cow<'_, str> {
    let path = rest.strip_prefix("localhost").filter(|path| path.starts_with('/')).unwrap_or(rest);
    let on_drive = path.strip_prefix('/').filter(|path| cfg!(windows) && path.get(1..2) == Some(":"));
    percent_decode_str(on_drive.unwrap_or(path)).decode_utf8_lossy()
}
