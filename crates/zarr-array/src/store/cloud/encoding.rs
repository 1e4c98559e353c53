//! Replies that a web server has compressed, although it was asked not to.

use std::io::{self, Write};

use bytes::{Buf, Bytes};
use flate2::write::MultiGzDecoder;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use http::HeaderMap;
use http::header::CONTENT_ENCODING;

use crate::store::remote::{Cause, Failure};

type Body = BoxStream<'static, Result<Bytes, Failure>>;

/// Other words, such as `identity`, `utf-8` and `aws-chunked`, are seen on bodies that are as they were stored.
const COMPRESSIONS: [&str; 7] = ["gzip", "x-gzip", "br", "compress", "x-compress", "deflate", "zstd"];

/// The compressions that a reply's `Content-Encoding` names, in the order in which they were applied.
pub(super) fn compressions(headers: &HeaderMap) -> Vec<String> {
    let lines = headers.get_all(CONTENT_ENCODING).iter().filter_map(|line| line.to_str().ok());
    let words = lines.flat_map(|line| line.split(',')).map(|word| word.trim().to_ascii_lowercase());
    words.filter(|word| COMPRESSIONS.contains(&word.as_str())).collect()
}

/// The object's own bytes.
pub(super) fn decompress(body: Body, compressions: &[String]) -> Result<Body, Failure> {
    match compressions {
        [] => Ok(body),
        [only] if only.ends_with("gzip") => Ok(gunzip(body)),
        _ => Err(Failure::new(
            Cause::Lasting,
            format!(
                "the server sends it with Content-Encoding: {}, and only gzip is decoded; serve it as it is, or \
                 download the store first",
                compressions.join(", ")
            ),
        )),
    }
}

/// One write to the decoder gives at most its buffer's worth, so the reader can stop at its limit.
fn gunzip(body: Body) -> Body {
    let damaged = |error: io::Error| {
        Failure::new(
            Cause::Passing,
            format!("the reply has Content-Encoding: gzip, and doesn't decode: {error}"),
        )
    };
    let start = Some((body, Bytes::new(), MultiGzDecoder::new(Vec::new())));
    let pieces = stream::try_unfold(start, move |state| async move {
        let Some((mut body, mut unread, mut decoder)) = state else { return Ok(None) };
        while unread.is_empty() {
            match body.try_next().await? {
                Some(piece) => unread = piece,
                None => return Ok(Some((Bytes::from(decoder.finish().map_err(damaged)?), None))),
            }
        }
        match decoder.write(&unread).map_err(damaged)? {
            0 => return Err(damaged(io::ErrorKind::WriteZero.into())),
            taken => unread.advance(taken),
        }
        let decoded = Bytes::from(std::mem::take(decoder.get_mut()));
        Ok(Some((decoded, Some((body, unread, decoder)))))
    });
    pieces.boxed()
}
