//! The HTTP layer under every store that a URL names. It does all the retrying, and words the failures.
//!
//! object_store's own retries leave out the timeout of a write and a listing cut short, and its errors hide
//! the status, and quote URLs and replies that can hold credentials.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::StreamExt;
use http::{HeaderMap, Method, StatusCode};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpResponseBody,
    HttpService, ReqwestConnector,
};
use serde::Deserialize;

use crate::store::StoreErrorKind;
use crate::store::remote::{Cause, Failure, Patience, Streamed, Tries, chain, within};

/// The slowest upload, in bytes a second, that doesn't count as a stall.
const SLOWEST_UPLOAD: f64 = 32_768.0;

/// A page of a listing is under 2 MiB.
const MAX_REPLY: usize = 64 << 20;

/// An address that has never answered is more likely wrong than down.
const RETRIES_BEFORE_CONTACT: u32 = 2;

/// Where the clouds' machines ask for their credentials.
const CREDENTIAL_PATHS: [&str; 3] = ["/latest/api/token", "/computeMetadata/", "/metadata/identity/"];

pub(super) const NO_CREDENTIALS: &str = "found no credentials; give them in the environment, in \
    ~/.aws/credentials or as storage options, or set the storage option anon=true for public data";

/// A client that sends each request once.
pub(super) fn plain_client(options: &ClientOptions) -> object_store::Result<HttpClient> {
    // ring needs only a C compiler. If the program has chosen a provider already, that one stays.
    #[allow(deprecated, reason = "it lacks post-quantum key exchange, for which a program installs another")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    ReqwestConnector::default().connect(options)
}

#[derive(Debug)]
pub(super) struct Connector(pub(super) Patience);

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let client = plain_client(options)?;
        Ok(HttpClient::new(Transport { client, patience: self.0, has_answered: AtomicBool::new(false) }))
    }
}

#[derive(Debug)]
struct Transport {
    client: HttpClient,
    patience: Patience,
    has_answered: AtomicBool,
}

#[async_trait::async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let mut tries = Tries::new(self.patience);
        let mut unanswered = 0;
        loop {
            let mut failure = match self.send(&request).await {
                Ok(response) => return Ok(response),
                Err(failure) => failure,
            };
            if !self.has_answered.load(Ordering::Relaxed) {
                unanswered += 1;
                if CREDENTIAL_PATHS.iter().any(|path| request.uri().path().starts_with(path)) {
                    failure.message = NO_CREDENTIALS.to_owned();
                }
                if unanswered > RETRIES_BEFORE_CONTACT {
                    failure.cause = Cause::Lasting;
                }
            }
            tries.after(failure).await.map_err(|failure| HttpError::new(HttpErrorKind::Unknown, failure))?;
        }
    }
}

impl Transport {
    async fn send(&self, request: &HttpRequest) -> Result<HttpResponse, Failure> {
        let upload = Duration::from_secs_f64(request.body().content_length() as f64 / SLOWEST_UPLOAD);
        let sent =
            within(self.patience.stall.saturating_add(upload), self.client.execute(request.clone())).await;
        if !matches!(&sent, Ok(Err(error)) if error.kind() == HttpErrorKind::Connect || never_connected(error))
        {
            self.has_answered.store(true, Ordering::Relaxed);
        }
        let response = sent??;
        let status = response.status();
        if status.is_success() && request.extensions().get::<Streamed>().is_some() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let body = self.collect(body).await?;
        let fault = Fault::read(&head.headers, &body);
        if status.is_success() && fault.code.is_empty() {
            check_success(request, &body)?;
        }
        let passes = match status.as_u16() {
            // S3 can report a failure, such as one to join parts, after it has sent the status.
            200 if !fault.code.is_empty() && (request.method() == Method::POST || is_listing(request)) => {
                return Err(fault.failure(request, StatusCode::INTERNAL_SERVER_ERROR, &head.headers));
            }
            404 => !matches!(&*fault.code, "NoSuchBucket" | "ContainerNotFound"),
            // object_store may fall back to an older way of asking.
            403 => request.uri().path() == CREDENTIAL_PATHS[0],
            409 => fault.code != "OperationAborted",
            200..300 | 304 | 412 | 416 => true,
            _ => false,
        };
        if passes {
            Ok(HttpResponse::from_parts(head, body.into()))
        } else {
            Err(fault.failure(request, status, &head.headers))
        }
    }

    async fn collect(&self, body: HttpResponseBody) -> Result<Vec<u8>, Failure> {
        let (mut pieces, mut bytes) = (body.bytes_stream(), Vec::new());
        while let Some(piece) = within(self.patience.stall, pieces.next()).await? {
            bytes.extend_from_slice(&piece?);
            if bytes.len() > MAX_REPLY {
                return Err(Failure::new(Cause::Lasting, "the server's reply passes 64 MiB"));
            }
        }
        Ok(bytes)
    }
}

fn has_parameter(request: &HttpRequest, parameter: &str) -> bool {
    request.uri().query().is_some_and(|query| query.split('&').any(|found| found == parameter))
}

/// Requests for credentials pass through here too, in the middle of a read. Their refusal says nothing of the key.
fn reads_an_object(request: &HttpRequest) -> bool {
    request.extensions().get::<Streamed>().is_some() || request.method() == Method::HEAD
}

fn is_listing(request: &HttpRequest) -> bool {
    has_parameter(request, "list-type=2")
}

/// Finds the failures in a reply of 200 that object_store misses, or doesn't retry.
fn check_success(request: &HttpRequest, body: &[u8]) -> Result<(), Failure> {
    let text = String::from_utf8_lossy(body);
    // It takes any page for a listing, and one without a token for the last. The keys left out would read as fill.
    if is_listing(request) {
        let token = text.split_once("<NextContinuationToken>").filter(|(_, rest)| !rest.starts_with("</"));
        let problem = if !text.contains("ListBucketResult") && !text.contains("IsTruncated>") {
            "the server's reply is not a listing; check the endpoint"
        } else if text.contains("IsTruncated>true<") && token.is_none() {
            "the server gives only the first page of a listing; it must support ListObjectsV2"
        } else {
            return Ok(());
        };
        return Err(Failure::new(Cause::Lasting, problem));
    }
    // A deletion reports on each key.
    let mut codes = ["InternalError", "SlowDown"].into_iter().filter(|_| has_parameter(request, "delete"));
    match codes.find(|code| text.contains(&format!("<Code>{code}</Code>"))) {
        Some(code) => Err(Failure::new(Cause::Passing, format!("the server answered {code}"))),
        None => Ok(()),
    }
}

/// object_store files a timeout while connecting under timeouts.
fn never_connected(error: &HttpError) -> bool {
    chain(error).any(|error| error.downcast_ref::<reqwest::Error>().is_some_and(reqwest::Error::is_connect))
}

impl From<HttpError> for Failure {
    fn from(error: HttpError) -> Self {
        let root = chain(&error).last().unwrap_or(&error);
        match root.downcast_ref::<Self>() {
            Some(own) => own.clone(),
            None if never_connected(&error) => {
                Self::new(Cause::Passing, format!("no connection: {root}; check the address and the network"))
            }
            None => Self::new(Cause::Passing, format!("the connection failed: {root}")),
        }
    }
}

/// The part of a cloud's error reply that is safe to show. The rest repeats the signed request.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Fault {
    code: String,
    message: String,
}

impl Fault {
    fn read(headers: &HeaderMap, body: &[u8]) -> Self {
        let start = String::from_utf8_lossy(&body[..body.len().min(4096)]);
        let xml = start.contains("<Error>").then(|| quick_xml::de::from_reader(body).ok()).flatten();
        xml.unwrap_or_else(|| {
            let code = header(headers, "x-ms-error-code").or(header(headers, "x-minio-error-code"));
            Self { code: code.unwrap_or_default().to_owned(), message: String::new() }
        })
    }

    fn failure(&self, request: &HttpRequest, status: StatusCode, headers: &HeaderMap) -> Failure {
        let mut message = format!("the server answered {status}");
        if !self.code.is_empty() {
            // A renewed token is not among the secrets that the store knows of.
            let detail = match header(request.headers(), "x-amz-security-token") {
                Some(token) if token.len() >= 8 => &self.message.replace(token, "***"),
                _ => &self.message,
            };
            let detail: String = detail.lines().next().unwrap_or_default().chars().take(300).collect();
            message +=
                &format!(" ({})", [&self.code, ": ", &detail].concat().trim_end_matches([':', ' ', '.']));
        }
        let cause = match (status.as_u16(), &*self.code) {
            (408 | 429 | 500 | 502..=504 | 509 | 520..=530, _) => Cause::Passing,
            // S3 asks for these to be sent again. MinIO calls an upload that stalled incomplete.
            (400, "RequestTimeout" | "IncompleteBody") | (409, "OperationAborted") => Cause::Passing,
            (403, "" | "AccessDenied") if reads_an_object(request) => Cause::Forbidden,
            _ => Cause::Lasting,
        };
        match (status.as_u16(), header(headers, "x-amz-bucket-region")) {
            (301 | 307 | 400, Some(region)) => {
                message += &format!("; the bucket is in {region}, so set the storage option region={region}");
            }
            (400, _) if self.code == "ExpiredToken" => message += "; renew the credentials",
            (401 | 403, _) if cause == Cause::Lasting => message += "; check the credentials",
            _ => {}
        }
        Failure::new(cause, message).with_kind(match status.as_u16() {
            401 | 403 => StoreErrorKind::Denied,
            501 => StoreErrorKind::Unsupported,
            _ => StoreErrorKind::Io,
        })
    }
}

pub(super) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}
