//! A bucket in memory that speaks the XML API of Google Cloud Storage, which Google's emulators lack.
//!
//! It differs from S3 where Google's does: a write's condition is a generation, a deletion takes one key and
//! fails on an absent one, and any other request is refused.

use std::collections::BTreeMap;
use std::sync::Mutex;

use percent_encoding::percent_decode_str;

use crate::{Request, Response, Server};

/// Entries in a page of a listing. Few, so that every test turns pages.
const PAGE: usize = 7;

#[derive(Default)]
struct Bucket {
    objects: BTreeMap<String, Object>,
    /// The parts of each unfinished upload.
    uploads: BTreeMap<String, BTreeMap<u32, Vec<u8>>>,
    /// The last generation, or id of an upload.
    counter: u64,
}

struct Object {
    bytes: Vec<u8>,
    generation: u64,
}

impl Object {
    fn tag(&self) -> String {
        format!("\"tag{}\"", self.generation)
    }

    fn label(&self, mut response: Response) -> Response {
        response.headers.retain(|(name, _)| name != "etag");
        response.with_header("etag", self.tag()).with_header("x-goog-generation", self.generation.to_string())
    }
}

/// Serves the bucket `zgrid` to requests with the bearer token `zgrid-test`.
pub(crate) fn server() -> Server {
    let bucket = Mutex::new(Bucket::default());
    Server::new(move |request| bucket.lock().unwrap().answer(request))
}

fn fault(status: u16, code: &str) -> Response {
    Response::new(status, format!("<Error><Code>{code}</Code></Error>"))
}

fn element(name: &str, text: &str) -> String {
    format!("<{name}>{}</{name}>", text.replace('&', "&amp;").replace('<', "&lt;"))
}

impl Bucket {
    fn answer(&mut self, request: &Request) -> Response {
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let (path, query) = request.target.split_once('?').unwrap_or((&request.target, ""));
        let query: BTreeMap<_, _> = (query.split('&').filter_map(|pair| pair.split_once('=')))
            .map(|(name, value)| (name, decode(&value.replace('+', " "))))
            .collect();
        let parameter = |name| query.get(name).map_or("", String::as_str);
        if request.header("authorization") != Some("Bearer zgrid-test") {
            return fault(401, "AuthenticationRequired");
        }
        let Some(key) = path.strip_prefix("/zgrid").map(|key| decode(key.trim_start_matches('/'))) else {
            return fault(404, "NoSuchBucket");
        };
        match (&*request.method, parameter("uploadId")) {
            ("GET", "") if parameter("list-type") == "2" => {
                self.list(parameter("prefix"), parameter("delimiter"), parameter("continuation-token"))
            }
            ("GET" | "HEAD", "") => match self.objects.get(&key) {
                Some(object) => object.label(Response::object(request, &object.bytes)),
                None => fault(404, "NoSuchKey"),
            },
            ("PUT", "") => {
                let generation = self.objects.get(&key).map_or(0, |object| object.generation).to_string();
                if request.header("x-goog-if-generation-match").is_some_and(|wanted| wanted != generation) {
                    return fault(412, "PreconditionFailed");
                }
                self.store(key, request.body.clone()).label(Response::new(200, ""))
            }
            ("DELETE", "") if self.objects.remove(&key).is_some() => Response::new(204, ""),
            ("DELETE", "") => fault(404, "NoSuchKey"),
            ("POST", "") if query.contains_key("uploads") => {
                self.counter += 1;
                self.uploads.insert(self.counter.to_string(), BTreeMap::new());
                Response::new(200, format!("<Result><UploadId>{}</UploadId></Result>", self.counter))
            }
            (_, "") => fault(400, "InvalidArgument"),
            (_, upload) => self.continue_upload(request, key, upload, parameter("partNumber")),
        }
    }

    fn store(&mut self, key: String, bytes: Vec<u8>) -> &Object {
        self.counter += 1;
        self.objects.entry(key).insert_entry(Object { bytes, generation: self.counter }).into_mut()
    }

    fn continue_upload(&mut self, request: &Request, key: String, upload: &str, part: &str) -> Response {
        let Some(mut parts) = self.uploads.remove(upload) else { return fault(404, "NoSuchUpload") };
        match &*request.method {
            "PUT" => {
                parts.insert(part.parse().expect("the number of a part"), request.body.clone());
                self.uploads.insert(upload.to_owned(), parts);
                Response::new(200, "").with_header("etag", format!("\"{part}\""))
            }
            "POST" if parts.values().rev().skip(1).any(|part| part.len() < 5 << 20) => {
                fault(400, "EntityTooSmall")
            }
            "POST" => {
                let object = self.store(key, Vec::from_iter(parts.into_values()).concat());
                object
                    .label(Response::new(200, format!("<Result>{}</Result>", element("ETag", &object.tag()))))
            }
            _ => Response::new(204, ""),
        }
    }

    fn list(&self, prefix: &str, delimiter: &str, after: &str) -> Response {
        let mut entries = BTreeMap::new();
        for (key, object) in self.objects.iter().filter(|(key, _)| key.starts_with(prefix)) {
            if let Some(end) = key[prefix.len()..].find(delimiter).filter(|_| !delimiter.is_empty()) {
                let folder = &key[..=prefix.len() + end];
                entries.insert(
                    folder,
                    format!("<CommonPrefixes>{}</CommonPrefixes>", element("Prefix", folder)),
                );
            } else {
                let facts = [
                    element("Key", key),
                    element("Size", &object.bytes.len().to_string()),
                    element("ETag", &object.tag()),
                    element("LastModified", "2026-01-01T00:00:00Z"),
                ];
                entries.insert(key, format!("<Contents>{}</Contents>", facts.concat()));
            }
        }
        let rest = Vec::from_iter(entries.into_iter().filter(|(name, _)| *name > after));
        let mut page = String::from_iter(rest.iter().take(PAGE).map(|(_, entry)| entry.as_str()));
        if rest.len() > PAGE {
            page += &(element("IsTruncated", "true") + &element("NextContinuationToken", rest[PAGE - 1].0));
        }
        Response::new(200, format!("<ListBucketResult>{page}</ListBucketResult>"))
    }
}
