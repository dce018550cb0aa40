//! Reads the bodies that are submitted for ingest: a few at a time, undoing gzip, and up to a limit on what comes out.

use std::io::Read;
use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderMap, StatusCode, header};
use flate2::bufread::MultiGzDecoder;
use futures_util::StreamExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::block_in_place;

use crate::listeners::operator::ApiError;

/// How long a sender may take over a body.
pub const BODY_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a request waits for a permit. PuppetDB's terminus gives up after 30 s, and should get the reason before.
const PERMIT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_CONCURRENT_LARGE_BODIES: usize = 4;
const LARGE_BODY_BYTES: usize = 2 << 20;
/// A sender reads a refusal only once it has finished sending, so up to this many times the limit is read and dropped.
const DRAIN_FACTOR: usize = 8;
/// A body of up to this size is decompressed and parsed on the async worker, since that is quicker than leaving it.
const SMALL_BODY_BYTES: usize = 64 << 10;
/// How many threads decompress and parse at once. There are more than the large bodies can take.
const MAX_THREADS: usize = MAX_CONCURRENT_LARGE_BODIES + 2;

/// Limits how many bodies are in memory, so that a flood waits in its sockets and leaves room for pages and jobs.
pub struct BodyLimiter {
    permits: Semaphore,
    large_permits: Semaphore,
    thread_permits: Semaphore,
}

/// A body that has been read. It keeps its place among the bodies in memory until it is dropped.
#[derive(Default)]
pub struct ReceivedBody<'a> {
    bytes: Vec<u8>,
    /// Why the body must be refused.
    error: Option<ApiError>,
    /// A body that is not small holds this until it has been parsed.
    thread_permit: Option<SemaphorePermit<'a>>,
    large_permit: Option<SemaphorePermit<'a>>,
    _permit: Option<SemaphorePermit<'a>>,
}

impl BodyLimiter {
    pub fn new(max_concurrent: usize) -> Self {
        Self {
            permits: Semaphore::new(max_concurrent),
            large_permits: Semaphore::new(MAX_CONCURRENT_LARGE_BODIES),
            thread_permits: Semaphore::new(MAX_THREADS),
        }
    }

    /// Reads a body of at most `limit` bytes after decompression. [`ReceivedBody::parse`] reports any error.
    pub async fn read(&self, headers: &HeaderMap, body: Body, limit: usize) -> ReceivedBody<'_> {
        let permit = tokio::time::timeout(PERMIT_TIMEOUT, self.permits.acquire()).await.ok().and_then(Result::ok);
        let encoding = header_text(headers, header::CONTENT_ENCODING.as_str());
        let error = match encoding.as_deref() {
            _ if permit.is_none() => Some(overloaded()),
            None | Some("identity" | "gzip") => None,
            Some(_) => Some(unknown_encoding()),
        };
        let mut received = ReceivedBody { error, _permit: permit, ..ReceivedBody::default() };
        let sent_length = announced_length(headers, header::CONTENT_LENGTH.as_str());
        self.receive(&mut received, body, sent_length, limit).await;
        if encoding.as_deref() == Some("gzip") {
            let gzip = std::mem::take(&mut received.bytes);
            let length = announced_length(headers, "x-uncompressed-length");
            if received.error.is_none() {
                received.error = self.decompress(&mut received, &gzip, length, limit).await.err();
            }
        } else if received.error.is_none() && received.bytes.len() > SMALL_BODY_BYTES {
            received.thread_permit = self.thread_permits.acquire().await.ok();
        }
        received
    }

    /// Reads the bytes as they were sent. After an error, the rest of them are dropped.
    async fn receive<'a>(&'a self, received: &mut ReceivedBody<'a>, body: Body, announced: usize, limit: usize) {
        if received.error.is_none() {
            received.bytes.reserve_exact(announced.min(LARGE_BODY_BYTES));
        }
        let mut sent_bytes = 0;
        let mut chunks = body.into_data_stream();
        while let Some(chunk) = chunks.next().await {
            let Ok(chunk) = chunk else {
                let why = format!("it was cut off, or took over {} s", BODY_TIMEOUT.as_secs());
                received.error.get_or_insert(unreadable(&why));
                return;
            };
            sent_bytes += chunk.len();
            if sent_bytes > limit {
                received.error.get_or_insert_with(|| too_large(limit));
            }
            if sent_bytes > limit * DRAIN_FACTOR {
                return;
            }
            if received.error.is_some() {
                continue;
            }
            if received.large_permit.is_none() && sent_bytes > LARGE_BODY_BYTES {
                received.large_permit = self.large_permits.acquire().await.ok();
            }
            received.bytes.extend_from_slice(&chunk);
        }
    }

    /// Decompresses straight into the body's buffer, and takes the permits that its size turns out to need.
    async fn decompress<'a>(
        &'a self,
        received: &mut ReceivedBody<'a>,
        gzip: &[u8],
        announced: usize,
        limit: usize,
    ) -> Result<(), ApiError> {
        let mut decoder = MultiGzDecoder::new(gzip);
        // This gives whether the body ended within `size`.
        let mut read_up_to = |bytes: &mut Vec<u8>, size: usize| {
            let size = size.min(limit);
            bytes.reserve_exact((announced.min(size) + 1).saturating_sub(bytes.len()));
            let wanted = (size + 1).saturating_sub(bytes.len());
            let read = decoder.by_ref().take(wanted as u64).read_to_end(bytes);
            read.map_err(|_| unreadable("its gzip is damaged or cut off"))?;
            if bytes.len() > limit { Err(too_large(limit)) } else { Ok(bytes.len() <= size) }
        };
        if gzip.len() <= SMALL_BODY_BYTES && read_up_to(&mut received.bytes, SMALL_BODY_BYTES)? {
            return Ok(());
        }
        if received.large_permit.is_none() && announced <= LARGE_BODY_BYTES {
            let thread_permit = self.thread_permits.acquire().await.ok();
            if block_in_place(|| read_up_to(&mut received.bytes, LARGE_BODY_BYTES))? {
                received.thread_permit = thread_permit;
                return Ok(());
            }
        }
        // The permit for a large body is always taken before the one for a thread, so that no two bodies deadlock.
        if received.large_permit.is_none() {
            received.large_permit = self.large_permits.acquire().await.ok();
        }
        let thread_permit = self.thread_permits.acquire().await.ok();
        block_in_place(|| read_up_to(&mut received.bytes, limit))?;
        received.thread_permit = thread_permit;
        Ok(())
    }
}

impl ReceivedBody<'_> {
    /// The decoded body, until it has been parsed with success. After an error, this is as much as was decoded.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Parses the body, unless reading it failed. Other requests go on meanwhile, unless the body is small.
    pub fn parse<T, E: Into<ApiError>>(&mut self, parse: impl FnOnce(&[u8]) -> Result<T, E>) -> Result<T, ApiError> {
        if let Some(error) = self.error.take() {
            return Err(error);
        }
        let thread_permit = self.thread_permit.take();
        let parsed = if thread_permit.is_some() { block_in_place(|| parse(&self.bytes)) } else { parse(&self.bytes) };
        if parsed.is_ok() {
            self.bytes = Vec::new();
        }
        parsed.map_err(Into::into)
    }
}

/// A header's value, trimmed and in lower case.
fn header_text(headers: &HeaderMap, name: &str) -> Option<String> {
    headers.get(name).map(|value| value.to_str().unwrap_or("?").trim().to_ascii_lowercase())
}

/// The size that a header gives, or zero.
fn announced_length(headers: &HeaderMap, name: &str) -> usize {
    header_text(headers, name).and_then(|length| length.parse().ok()).unwrap_or(0)
}

fn overloaded() -> ApiError {
    ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "This server is overloaded, and stored nothing. Try again shortly")
}

fn unknown_encoding() -> ApiError {
    ApiError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "“Content-Encoding” must be gzip or identity")
}

fn unreadable(why: &str) -> ApiError {
    ApiError::new(StatusCode::BAD_REQUEST, format!("The body cannot be read: {why}"))
}

fn too_large(limit: usize) -> ApiError {
    let why = format!("The body is larger than {} MiB, which is the limit after decompression", limit >> 20);
    ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, why)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use flate2::Compression;
    use flate2::write::GzEncoder;

    use super::*;

    const LIMIT: usize = LARGE_BODY_BYTES + 10;

    fn gzip(length: usize) -> Vec<u8> {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&vec![b' '; length]).unwrap();
        encoder.finish().unwrap()
    }

    async fn decoded_length(gzip: Vec<u8>, announced: usize) -> Result<usize, StatusCode> {
        let mut headers = HeaderMap::new();
        headers.insert(header::CONTENT_ENCODING, "gzip".parse().unwrap());
        headers.insert("x-uncompressed-length", announced.into());
        let limiter = BodyLimiter::new(1);
        let mut body = limiter.read(&headers, gzip.into(), LIMIT).await;
        let length = body.parse(|bytes| Ok::<_, ApiError>(bytes.len()));
        assert_eq!(limiter.thread_permits.available_permits(), MAX_THREADS);
        length.map_err(|error| error.status)
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn gzip_is_read_whole_up_to_the_limit_whatever_length_is_announced() {
        for announced in [0, usize::MAX] {
            for length in [0, SMALL_BODY_BYTES, SMALL_BODY_BYTES + 1, LARGE_BODY_BYTES, LARGE_BODY_BYTES + 1, LIMIT] {
                assert_eq!(decoded_length(gzip(length), announced).await, Ok(length));
            }
            assert_eq!(decoded_length(gzip(LIMIT + 1), announced).await, Err(StatusCode::PAYLOAD_TOO_LARGE));
        }
        assert_eq!(decoded_length([gzip(5), gzip(SMALL_BODY_BYTES)].concat(), 5).await, Ok(SMALL_BODY_BYTES + 5));
        assert_eq!(decoded_length(gzip(1000)[..15].to_vec(), 1000).await, Err(StatusCode::BAD_REQUEST));
    }
}
