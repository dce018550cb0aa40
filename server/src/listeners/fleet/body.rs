//! Reads the bodies that are submitted for ingest: a few at a time, undoing gzip, and up to a limit on what comes out.

use std::io::Write;
use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderMap, StatusCode, header};
use flate2::write::MultiGzDecoder;
use futures_util::StreamExt;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::listeners::operator::ApiError;

/// How long a sender may take over a body.
pub const BODY_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a request waits for a permit. PuppetDB's terminus gives up after 30 s, and should get the reason before.
const PERMIT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_CONCURRENT_LARGE_BODIES: usize = 4;
const LARGE_BODY_BYTES: usize = 2 << 20;
/// A sender reads a refusal only once it has finished sending, so up to this many times the limit is read and dropped.
const DRAIN_FACTOR: usize = 8;
/// Input is decompressed in pieces of this size, since each may grow a thousandfold.
const PIECE_BYTES: usize = 4096;

/// Limits how many bodies are in memory, so that a flood waits in its sockets and leaves room for pages and jobs.
pub struct BodyLimiter {
    permits: Semaphore,
    large_permits: Semaphore,
}

/// A body that has been read. It keeps its permits until it is dropped.
pub struct ReceivedBody<'a> {
    bytes: Vec<u8>,
    /// Why the body must be refused.
    error: Option<ApiError>,
    large_permit: Option<SemaphorePermit<'a>>,
    _permit: Option<SemaphorePermit<'a>>,
}

/// A buffer that refuses to grow beyond its limit.
struct BoundedBuffer {
    bytes: Vec<u8>,
    limit: usize,
    is_exceeded: bool,
}

/// Undoes a body's `Content-Encoding`, into a buffer.
enum Decoder<'a> {
    Identity(&'a mut BoundedBuffer),
    Gzip(Box<MultiGzDecoder<&'a mut BoundedBuffer>>),
}

impl BodyLimiter {
    pub fn new(max_concurrent: usize) -> Self {
        Self { permits: Semaphore::new(max_concurrent), large_permits: Semaphore::new(MAX_CONCURRENT_LARGE_BODIES) }
    }

    /// Reads a body of at most `limit` bytes after decompression. [`ReceivedBody::parse`] reports any error.
    pub async fn read(&self, headers: &HeaderMap, body: Body, limit: usize) -> ReceivedBody<'_> {
        let permit = tokio::time::timeout(PERMIT_TIMEOUT, self.permits.acquire()).await.ok().and_then(Result::ok);
        let mut error = permit.is_none().then(overloaded);
        let capacity = if permit.is_some() { announced_length(headers).min(LARGE_BODY_BYTES) } else { 0 };
        let mut buffer = BoundedBuffer { bytes: Vec::with_capacity(capacity), limit, is_exceeded: false };
        let mut decoder = match header_text(headers, header::CONTENT_ENCODING.as_str()).as_deref() {
            None | Some("identity") => Decoder::Identity(&mut buffer),
            Some("gzip") => Decoder::Gzip(Box::new(MultiGzDecoder::new(&mut buffer))),
            Some(_) => {
                error.get_or_insert_with(unknown_encoding);
                Decoder::Identity(&mut buffer)
            }
        };

        let max_sent_bytes = limit * DRAIN_FACTOR;
        let mut sent_bytes = 0;
        let mut large_permit = None;
        let mut chunks = body.into_data_stream();
        while let Some(chunk) = chunks.next().await {
            let Ok(chunk) = chunk else {
                error.get_or_insert(unreadable(format!("it was cut off, or took over {} s", BODY_TIMEOUT.as_secs())));
                break;
            };
            sent_bytes += chunk.len();
            if sent_bytes > max_sent_bytes {
                break;
            }
            for piece in chunk.chunks(PIECE_BYTES) {
                if error.is_none() {
                    error = decoder.write_all(piece).err().map(unreadable);
                }
                if large_permit.is_none() && decoder.decoded_length() > LARGE_BODY_BYTES {
                    large_permit = self.large_permits.acquire().await.ok();
                }
            }
        }
        if error.is_none() {
            error = decoder.finish().err().map(unreadable);
        }
        // The decoder borrows the buffer.
        drop(decoder);
        if buffer.is_exceeded || sent_bytes > max_sent_bytes {
            error = Some(too_large(limit));
        }
        ReceivedBody { bytes: buffer.bytes, error, large_permit, _permit: permit }
    }
}

impl ReceivedBody<'_> {
    /// The decoded body. After an error, this is as much as was read.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Parses the body, unless reading it failed. Other requests go on while a large body is parsed.
    pub fn parse<T, E: Into<ApiError>>(&mut self, parse: impl FnOnce(&[u8]) -> Result<T, E>) -> Result<T, ApiError> {
        if let Some(error) = self.error.take() {
            return Err(error);
        }
        let is_large = self.large_permit.is_some();
        let parsed = if is_large { tokio::task::block_in_place(|| parse(&self.bytes)) } else { parse(&self.bytes) };
        parsed.map_err(Into::into)
    }
}

impl Decoder<'_> {
    fn write_all(&mut self, bytes: &[u8]) -> std::io::Result<()> {
        match self {
            Self::Identity(buffer) => buffer.write_all(bytes),
            Self::Gzip(decoder) => decoder.write_all(bytes),
        }
    }

    fn finish(&mut self) -> std::io::Result<()> {
        match self {
            Self::Identity(_) => Ok(()),
            Self::Gzip(decoder) => decoder.try_finish(),
        }
    }

    fn decoded_length(&self) -> usize {
        match self {
            Self::Identity(buffer) => buffer.bytes.len(),
            Self::Gzip(decoder) => decoder.get_ref().bytes.len(),
        }
    }
}

impl Write for BoundedBuffer {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.is_exceeded |= self.bytes.len() + bytes.len() > self.limit;
        if self.is_exceeded { Err(std::io::ErrorKind::FileTooLarge.into()) } else { self.bytes.write(bytes) }
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// A header's value, trimmed and in lower case.
fn header_text(headers: &HeaderMap, name: &str) -> Option<String> {
    headers.get(name).map(|value| value.to_str().unwrap_or("?").trim().to_ascii_lowercase())
}

/// The size that the sender gives for the decoded body, or zero.
fn announced_length(headers: &HeaderMap) -> usize {
    let length = header_text(headers, "x-uncompressed-length");
    let length = length.or_else(|| header_text(headers, header::CONTENT_LENGTH.as_str()));
    length.and_then(|length| length.parse().ok()).unwrap_or(0)
}

fn overloaded() -> ApiError {
    ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "This server is overloaded, and stored nothing. Try again shortly")
}

fn unknown_encoding() -> ApiError {
    ApiError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "“Content-Encoding” must be gzip or identity")
}

fn unreadable(why: impl std::fmt::Display) -> ApiError {
    ApiError::new(StatusCode::BAD_REQUEST, format!("The body cannot be read: {why}"))
}

fn too_large(limit: usize) -> ApiError {
    let why = format!("The body is larger than {} MiB, which is the limit after decompression", limit >> 20);
    ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, why)
}
