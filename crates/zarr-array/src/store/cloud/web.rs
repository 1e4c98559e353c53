//! Files on a web server, read only.
//!
//! This uses object_store's HTTP client but not its WebDAV store, which takes 405 for absence, and refuses a
//! reply that has no length or ignores a range.

use std::fmt;

use base64::Engine;
use futures::{StreamExt, TryStreamExt};
use http::{HeaderValue, Request, header as names};
use object_store::client::{HttpClient, HttpConnector, HttpRequestBody, HttpResponse};
use object_store::{ClientOptions, GetRange};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::{Position, Url};

use super::encoding::{compressions, decompress};
use super::settings::{Settings, canonical};
use super::transport::{Connector, header};
use crate::store::remote::{Cause, Failure, PerProcess, Pinned, Reply, Site, Source, Streamed};
use crate::store::{ByteRange, ObjectReader, Profile, Store, StoreResult, join_key};

/// All that RFC 3986 reserves, so that no server reads a key's `+`, `;` or `%` as anything else.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(super) struct WebStore {
    site: Site,
    /// The URL without user, query or last slash.
    base: String,
    /// Goes with every key, as a token in it must.
    query: String,
    authorization: Option<HeaderValue>,
    options: ClientOptions,
    client: PerProcess<HttpClient>,
}

impl WebStore {
    pub(super) fn new(url: &Url, settings: &Settings) -> Result<Self, Failure> {
        let base = format!(
            "{}://{}",
            url.scheme(),
            url[Position::BeforeHost..Position::AfterPath].trim_end_matches('/')
        );
        let user = (!url.username().is_empty() || url.password().is_some()).then(|| {
            let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            let pair: Vec<u8> = percent_decode_str(&pair).collect();
            format!("Basic {}", base64::prelude::BASE64_STANDARD.encode(pair))
        });
        let authorization =
            (settings.http_authorization.clone().or(user).map(HeaderValue::try_from).transpose())
                .map_err(|_| Failure::invalid("http_authorization is not a valid header"))?;
        let store = Self {
            site: Site { shown: base.clone(), canonical: canonical(url), ..settings.site.clone() },
            base,
            query: url.query().map(|query| format!("?{query}")).unwrap_or_default(),
            authorization,
            options: settings.client_options().with_allow_http(url.scheme() == "http"),
            client: PerProcess::new(),
        };
        store.client()?;
        Ok(store)
    }

    fn client(&self) -> Result<&HttpClient, Failure> {
        Ok(self.client.get_or_try_init(|| Connector(self.site.patience).connect(&self.options))?)
    }

    async fn send(&self, key: &str, range: Option<GetRange>) -> Result<HttpResponse, Failure> {
        let url = format!("{}/{}{}", self.base, utf8_percent_encode(key, ESCAPED), self.query);
        let mut request = Request::get(url).header(names::ACCEPT_ENCODING, "identity").extension(Streamed);
        if let Some(range) = range {
            request = request.header(names::RANGE, range.to_string());
        }
        if let Some(value) = &self.authorization {
            request = request.header(names::AUTHORIZATION, value);
        }
        let request =
            request.body(HttpRequestBody::empty()).map_err(|error| Failure::invalid(error.to_string()))?;
        Ok(self.client()?.execute(request).await?)
    }
}

/// The first byte and the object's size, from `bytes 5-9/100`.
fn content_range(response: &HttpResponse) -> Option<(u64, u64)> {
    let (span, size) =
        header(response.headers(), "content-range")?.strip_prefix("bytes ")?.split_once('/')?;
    Some((span.split_once('-')?.0.parse().ok()?, size.parse().ok()?))
}

impl Source for WebStore {
    fn site(&self) -> &Site {
        &self.site
    }

    async fn get(&self, key: &str, range: Option<GetRange>) -> Result<Option<Reply>, Failure> {
        let mut response = self.send(key, range).await?;
        // Only a reply with the object's tag and size will do. The body is dropped unread if it isn't needed.
        // A range of a compressed reply counts compressed bytes, so that won't do either.
        let is_usable = content_range(&response).is_some() && compressions(response.headers()).is_empty();
        if response.status() == 416 || (response.status() == 206 && !is_usable) {
            response = self.send(key, None).await?;
        }
        let compressions = compressions(response.headers());
        let (start, size) = match (response.status().as_u16(), content_range(&response)) {
            (404, _) => return Ok(None),
            (200, _) if !compressions.is_empty() => (0, None),
            (200, _) => (0, header(response.headers(), "content-length").and_then(|len| len.parse().ok())),
            (206, Some((start, size))) if compressions.is_empty() => (start, Some(size)),
            _ => {
                return Err(Failure::new(
                    Cause::Lasting,
                    format!("the server answered {}", response.status()),
                ));
            }
        };
        let tag = header(response.headers(), "etag").or(header(response.headers(), "last-modified"));
        let version = tag.unwrap_or_default().trim_start_matches("W/").to_owned();
        let body = decompress(response.into_body().bytes_stream().err_into().boxed(), &compressions)?;
        Ok(Some(Reply { size, start, version, body }))
    }
}

impl fmt::Debug for WebStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("WebStore").field(&self.site).finish()
    }
}

impl Store for WebStore {
    fn describe(&self, key: &str) -> String {
        self.site.describe(key)
    }

    fn read(&self, key: &str, range: ByteRange, out: &mut Vec<u8>) -> StoreResult<Option<u64>> {
        Pinned::new(self, key)?.read(range, out)
    }

    fn reader<'a>(&'a self, key: &str) -> StoreResult<Box<dyn ObjectReader + 'a>> {
        Ok(Box::new(Pinned::new(self, key)?))
    }

    fn canonical(&self, key: &str) -> Option<String> {
        Some(join_key(&self.site.canonical, key))
    }

    fn profile(&self) -> Profile {
        self.site.profile()
    }
}
