//! An HTTP server on loopback that misbehaves on demand.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, RwLock};
use std::thread;
use std::time::Duration;

type Headers = Vec<(String, String)>;

/// A request, with its header names in lower case.
#[derive(Debug, Clone)]
pub struct Request {
    /// `GET`, `PUT` and so on.
    pub method: String,
    /// The path and query, still percent-encoded.
    pub target: String,
    /// The headers.
    pub headers: Headers,
    /// The body.
    pub body: Vec<u8>,
}

impl Request {
    /// The value of a header.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }
}

/// A reply. `content-length` is added unless it is there.
#[derive(Debug, Clone)]
pub struct Response {
    /// The status code.
    pub status: u16,
    /// The headers, with names in lower case.
    pub headers: Headers,
    /// The body.
    pub body: Vec<u8>,
}

impl Response {
    /// A reply with no headers.
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: Vec::new(), body: body.into() }
    }

    /// Adds a header.
    #[must_use]
    pub fn with_header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.headers.push((name.to_owned(), value.into()));
        self
    }

    /// Answers a `GET` or `HEAD` of an object that holds `bytes`, honouring `range` and `if-match`.
    pub fn object(request: &Request, bytes: &[u8]) -> Self {
        let mut hasher = DefaultHasher::new();
        bytes.hash(&mut hasher);
        let (tag, size) = (format!("\"{:x}\"", hasher.finish()), bytes.len());
        if request.header("if-match").is_some_and(|wanted| wanted != tag) {
            return Self::new(412, "");
        }
        let range = request.header("range").and_then(|range| range.strip_prefix("bytes=")?.split_once('-'));
        let span = range.map(|(first, last)| match (first.parse::<usize>(), last.parse::<usize>()) {
            (Ok(first), last) => first..last.map_or(size, |last| last.saturating_add(1).min(size)),
            (Err(_), len) => size.saturating_sub(len.unwrap_or(0))..size,
        });
        let response = match span {
            None => Self::new(200, bytes),
            Some(span) if span.is_empty() => {
                Self::new(416, "").with_header("content-range", format!("bytes */{size}"))
            }
            Some(span) => Self::new(206, &bytes[span.clone()])
                .with_header("content-range", format!("bytes {}-{}/{size}", span.start, span.end - 1)),
        };
        response.with_header("etag", tag).with_header("last-modified", "Thu, 01 Jan 2026 00:00:00 GMT")
    }
}

/// A way to mistreat one request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mishap {
    /// Answers with this status, such as 500, 503, 429 or 409, and does nothing.
    Status(u16),
    /// Answers nothing until the client hangs up.
    Stall,
    /// Closes the connection, and does nothing.
    Drop,
    /// Carries the request out, then closes the connection.
    LoseReply,
    /// Sends half of the body, then closes the connection.
    ShortBody,
    /// Sends half of the body, then stalls.
    StallBody,
    /// Answers as if there were no `range` header.
    IgnoreRange,
    /// Answers 403 in place of 404.
    ForbidAbsent,
    /// Sends the body in chunks, with no length.
    NoLength,
    /// Waits, then answers properly.
    Delay(Duration),
}

type Rule = Box<dyn FnMut(&Request) -> Option<Mishap> + Send>;

struct Shared {
    handler: Box<dyn Fn(&Request) -> Response + Send + Sync>,
    rule: Mutex<Rule>,
    log: Mutex<Vec<Request>>,
    stopped: AtomicBool,
    /// Shared by the requests that are being carried out.
    busy: RwLock<()>,
}

/// A running server, which stops on drop.
pub struct Server {
    address: SocketAddr,
    shared: Arc<Shared>,
}

impl Server {
    /// Answers every request by calling `handler`.
    pub fn new(handler: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a loopback port");
        let shared = Arc::new(Shared {
            handler: Box::new(handler),
            rule: Mutex::new(Box::new(|_| None)),
            log: Mutex::default(),
            stopped: AtomicBool::new(false),
            busy: RwLock::default(),
        });
        let server = Self { address: listener.local_addr().expect("an address"), shared: shared.clone() };
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !shared.stopped.load(Ordering::SeqCst))
            {
                let shared = shared.clone();
                thread::spawn(move || converse(&stream, &shared));
            }
        });
        server
    }

    /// Serves the files in `folder`, as a static web server does.
    pub fn folder(folder: impl Into<PathBuf>) -> Self {
        let folder = folder.into();
        Self::new(move |request| match (request.method.as_str(), read_file(&folder, &request.target)) {
            ("GET" | "HEAD", Some(bytes)) => Response::object(request, &bytes),
            ("GET" | "HEAD", None) => Response::new(404, "not found"),
            _ => Response::new(405, ""),
        })
    }

    /// Passes requests on to `http://127.0.0.1:PORT`.
    pub fn proxy(endpoint: &str) -> Self {
        let upstream: SocketAddr = endpoint.trim_start_matches("http://").parse().expect("an address");
        assert!(upstream.ip().is_loopback(), "{endpoint} is not on loopback");
        Self::new(move |request| {
            forward(upstream, request).unwrap_or_else(|error| Response::new(502, error.to_string()))
        })
    }

    /// `http://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Asks `rule` how to treat each request from now on.
    pub fn misbehave(&self, rule: impl FnMut(&Request) -> Option<Mishap> + Send + 'static) {
        *self.shared.rule.lock().unwrap() = Box::new(rule);
    }

    /// Mistreats the next `count` requests, and then behaves.
    pub fn misbehave_next(&self, count: usize, mishap: Mishap) {
        let mut left = 0..count;
        self.misbehave(move |_| left.next().map(|_| mishap));
    }

    /// Stops, and waits until no request can have any more effect.
    pub fn settle(self) {
        self.shared.stopped.store(true, Ordering::SeqCst);
        drop(self.shared.busy.write());
    }

    /// The requests since the last call, without their bodies.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.shared.log.lock().unwrap())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.stopped.store(true, Ordering::SeqCst);
        // Wakes the listener.
        let _ = TcpStream::connect(self.address);
    }
}

fn converse(mut stream: &TcpStream, shared: &Shared) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(stream);
    loop {
        let (first, headers) = read_head(&mut reader)?;
        let mut words = first.split(' ').map(str::to_owned);
        let (method, target) = words.next().zip(words.next()).ok_or(io::ErrorKind::InvalidData)?;
        let mut request = Request { method, target, headers, body: Vec::new() };
        shared.log.lock().unwrap().push(request.clone());
        let len = request.header("content-length").and_then(|len| len.parse().ok()).unwrap_or(0);
        request.body.resize(len, 0);
        reader.read_exact(&mut request.body)?;
        let _busy = shared.busy.read();
        if shared.stopped.load(Ordering::SeqCst) {
            return Ok(());
        }

        let mishap = (shared.rule.lock().unwrap())(&request);
        match mishap {
            Some(Mishap::Drop) => return Ok(()),
            Some(Mishap::Stall) => return io::copy(&mut reader, &mut io::sink()).map(drop),
            Some(Mishap::Delay(delay)) => thread::sleep(delay),
            Some(Mishap::IgnoreRange) => request.headers.retain(|(name, _)| name != "range"),
            _ => {}
        }
        let response = match mishap {
            Some(Mishap::Status(status)) => Response::new(status, "injected fault"),
            _ => (shared.handler)(&request),
        };
        if mishap == Some(Mishap::LoseReply) {
            return Ok(());
        }
        stream.write_all(&serialise(response, request.method == "HEAD", mishap))?;
        match mishap {
            Some(Mishap::ShortBody) => return Ok(()),
            Some(Mishap::StallBody) => return io::copy(&mut reader, &mut io::sink()).map(drop),
            _ => {}
        }
    }
}

fn serialise(response: Response, head_only: bool, mishap: Option<Mishap>) -> Vec<u8> {
    let Response { mut status, mut headers, mut body } = response;
    if mishap == Some(Mishap::ForbidAbsent) && status == 404 {
        status = 403;
    }
    if mishap == Some(Mishap::NoLength) {
        headers.retain(|(name, _)| name != "content-length");
        headers.push(("transfer-encoding".into(), "chunked".into()));
        let frame = |chunk: &[u8]| [format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat();
        body = body.chunks(1000).chain([&[][..]]).flat_map(frame).collect();
    } else if !headers.iter().any(|(name, _)| name == "content-length") {
        headers.push(("content-length".into(), body.len().to_string()));
    }
    if head_only {
        body.clear();
    } else if matches!(mishap, Some(Mishap::ShortBody | Mishap::StallBody)) {
        body.truncate(body.len() / 2);
    }
    message(&format!("HTTP/1.1 {status} Reply"), &headers, &body)
}

fn message(first: &str, headers: &Headers, body: &[u8]) -> Vec<u8> {
    let lines: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    [format!("{first}\r\n{lines}\r\n").as_bytes(), body].concat()
}

fn read_head(reader: &mut impl BufRead) -> io::Result<(String, Headers)> {
    let mut lines = reader.lines();
    let first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)??;
    let mut headers = Vec::new();
    while let Some((name, value)) = lines.next().ok_or(io::ErrorKind::UnexpectedEof)??.split_once(':') {
        headers.push((name.to_ascii_lowercase(), value.trim().to_owned()));
    }
    Ok((first, headers))
}

/// Speaks HTTP/1.0, so that the reply is not chunked and ends with the connection.
fn forward(upstream: SocketAddr, request: &Request) -> io::Result<Response> {
    let mut stream = TcpStream::connect(upstream)?;
    let first = format!("{} {} HTTP/1.0", request.method, request.target);
    // A server may answer and hang up before it has read the body.
    let _ = stream.write_all(&message(&first, &request.headers, &request.body));
    let mut reader = BufReader::new(stream);
    let (first, mut headers) = read_head(&mut reader)?;
    headers.retain(|(name, _)| name != "connection");
    let status =
        first.split(' ').nth(1).and_then(|code| code.parse().ok()).ok_or(io::ErrorKind::InvalidData)?;
    let mut body = Vec::new();
    reader.read_to_end(&mut body)?;
    Ok(Response { status, headers, body })
}

fn read_file(folder: &Path, target: &str) -> Option<Vec<u8>> {
    let mut pieces = target.split('?').next()?.split('%');
    let mut path = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        let (hex, rest) = piece.split_at_checked(2)?;
        path.push(u8::from_str_radix(hex, 16).ok()?);
        path.extend(rest.as_bytes());
    }
    let path = String::from_utf8(path).ok().filter(|path| !path.split('/').any(|name| name == ".."))?;
    std::fs::read(folder.join(path.trim_start_matches('/'))).ok()
}
