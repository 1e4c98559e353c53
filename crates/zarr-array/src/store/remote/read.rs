//! Cutting the bytes that were asked for out of whatever a server sends.

use std::sync::OnceLock;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::BoxStream;
use object_store::GetRange;

use super::failure::{Cause, Failure, Tries, within};
use super::site::Site;
use crate::store::key::{check_key, reserve};
use crate::store::{ByteRange, ObjectInfo, ObjectReader, StoreError, StoreErrorKind, StoreResult};

/// The start of an answer to a read.
pub(in crate::store) struct Reply {
    /// The size of the whole object. A body that runs from the first byte to the last need not state it.
    pub(in crate::store) size: Option<u64>,
    /// Where in the object the body starts.
    pub(in crate::store) start: u64,
    /// Text that changes when the object does.
    pub(in crate::store) version: String,
    pub(in crate::store) body: BoxStream<'static, Result<Bytes, Failure>>,
}

/// Something that answers reads.
pub(in crate::store) trait Source: Sync {
    fn site(&self) -> &Site;

    /// Asks for a range that isn't empty. The reply may hold more than that, and `None` means absence.
    fn get(
        &self,
        key: &str,
        range: Option<GetRange>,
    ) -> impl Future<Output = Result<Option<Reply>, Failure>> + Send;
}

/// An object's size and version, or `None` if it is absent.
type Seen = Option<(u64, String)>;

/// Reads an object, and fails if a later read finds another version than the first did.
pub(in crate::store) struct Pinned<'a, S> {
    source: &'a S,
    key: String,
    first: OnceLock<Seen>,
}

impl<'a, S: Source> Pinned<'a, S> {
    pub(in crate::store) fn new(source: &'a S, key: &str) -> StoreResult<Self> {
        check_key(key, || source.site().describe(""))?;
        Ok(Self { source, key: key.to_owned(), first: OnceLock::new() })
    }

    async fn fetch(&self, range: &ByteRange, out: &mut Vec<u8>) -> Result<Seen, Failure> {
        let site = self.source.site();
        let (kept, mut tries) = (out.len(), Tries::new(site.patience));
        loop {
            let reply = match self.source.get(&self.key, request_for(range)).await {
                Ok(Some(reply)) => reply,
                Ok(None) => return Ok(None),
                Err(failure) => return absent_if_allowed(site, failure),
            };
            let version = reply.version.clone();
            match receive(site, reply, range, out).await {
                Ok(size) => return Ok(Some((size, version))),
                Err(failure) => {
                    out.truncate(kept);
                    tries.after(failure).await?;
                }
            }
        }
    }
}

impl<S: Source> ObjectReader for Pinned<'_, S> {
    fn read(&self, range: ByteRange, out: &mut Vec<u8>) -> StoreResult<Option<u64>> {
        let (site, kept) = (self.source.site(), out.len());
        let seen = site.run("read", &self.key, self.fetch(&range, out))?;
        // Compared here, as `If-Match` always fails on a weak tag, and many web servers ignore it.
        if *self.first.get_or_init(|| seen.clone()) != seen {
            out.truncate(kept);
            let message = "it changed while being read; try again once its writer has finished";
            return Err(StoreError::new(StoreErrorKind::Changed, site.describe(&self.key), message));
        }
        Ok(seen.map(|(size, _)| size))
    }

    fn info(&self) -> Option<ObjectInfo> {
        let (size, version) = self.first.get()?.as_ref()?;
        Some(ObjectInfo { tag: Some(super::bare_tag(version)), ..ObjectInfo::new(*size, None) })
    }
}

/// Turns a refusal into absence only if the user said that it means so.
fn absent_if_allowed<T>(site: &Site, failure: Failure) -> Result<Option<T>, Failure> {
    match failure.cause {
        Cause::Forbidden if site.forbidden_is_absent => Ok(None),
        Cause::Forbidden => Err(Failure::new(
            Cause::Lasting,
            failure.message
                + "; check the credentials or, if this server answers so for keys that don't exist, \
                   set the storage option forbidden_is_absent=true",
        )
        .with_kind(failure.kind)),
        _ => Err(failure),
    }
}

fn request_for(range: &ByteRange) -> Option<GetRange> {
    // Servers read offsets as signed numbers.
    const END: u64 = i64::MAX as u64;
    match *range {
        ByteRange::Whole { .. } => None,
        ByteRange::Span(ref span) if span.start < span.end.min(END) => Some(match span.end {
            END.. => GetRange::Offset(span.start),
            end => GetRange::Bounded(span.start..end),
        }),
        ByteRange::Suffix(len @ 1..) => Some(GetRange::Suffix(len.min(END))),
        // HTTP has no empty range, and the caller still needs the size.
        _ => Some(GetRange::Bounded(0..1)),
    }
}

/// Appends `range` to `out`, and returns the object's size.
async fn receive(
    site: &Site,
    mut reply: Reply,
    range: &ByteRange,
    out: &mut Vec<u8>,
) -> Result<u64, Failure> {
    let span = range.resolve(reply.size.unwrap_or(u64::MAX), String::new);
    let span = match (reply.size, range) {
        (Some(size), _) => {
            let span = span?;
            if span.is_empty() {
                return Ok(size);
            }
            reserve(out, span.end - span.start, String::new)?;
            span
        }
        (None, ByteRange::Span(_)) => span?,
        (None, _) => 0..u64::MAX,
    };
    if reply.start > span.start {
        return Err(Failure::new(Cause::Lasting, "the server sent other bytes than were asked for"));
    }
    let (kept, mut at) = (out.len(), reply.start);
    // Reading on to the body's end, where that is next, lets the connection be used again.
    while (at <= span.end || reply.size.is_none())
        && let Some(piece) = within(site.patience.stall, reply.body.next()).await?
    {
        let piece = piece.map_err(|failure| Failure { cause: Cause::Passing, ..failure })?;
        let within_piece = |offset: u64| offset.saturating_sub(at).min(piece.len() as u64) as usize;
        let wanted = &piece[within_piece(span.start)..within_piece(span.end)];
        at = at.saturating_add(piece.len() as u64);
        if reply.size.is_some() {
            out.extend_from_slice(wanted);
            continue;
        }
        // Were the object to end here, this much of it would be wanted.
        let so_far = range.resolve(at, String::new)?;
        out.extend_from_slice(wanted);
        out.drain(kept..out.len() - (so_far.end - so_far.start) as usize);
    }
    match reply.size {
        Some(_) if at < span.end => Err(Failure::new(Cause::Passing, "the server's reply ended early")),
        size => Ok(size.unwrap_or(at)),
    }
}
