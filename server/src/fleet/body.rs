//! Reads a request's body when there is room for it, undoing gzip, up to a limit on what comes out.

use std::io::Write;
use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderMap, StatusCode, header};
use flate2::write::MultiGzDecoder;
use futures_util::StreamExt;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::operator::ApiError;

/// Less than the 30 s after which PuppetDB's terminus gives up, so that it hears why.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const LARGE_AT_ONCE: usize = 4;
const LARGE_BYTES: usize = 2 << 20;
pub const TIME_TO_SEND: Duration = Duration::from_secs(120);
/// A refused sender hears why only once it has finished, so this many limits' worth is read and dropped.
const PATIENCE_IN_LIMITS: usize = 8;

/// Bounds the work in hand, so that a flood waits outside, and leaves memory and time for pages and jobs.
pub struct Room {
    places: Semaphore,
    for_large: Semaphore,
}

pub struct Received<'a> {
    /// On a fault, as much as was read.
    pub bytes: Vec<u8>,
    pub fault: Option<ApiError>,
    permit: Option<SemaphorePermit<'a>>,
    _place: Option<SemaphorePermit<'a>>,
}

impl Room {
    pub fn for_at_once(requests: usize) -> Self {
        Self { places: Semaphore::new(requests), for_large: Semaphore::new(LARGE_AT_ONCE) }
    }
}

/// Takes bytes until there are too many.
struct Bounded {
    bytes: Vec<u8>,
    limit: usize,
    is_exceeded: bool,
}

pub async fn read<'a>(headers: &HeaderMap, body: Body, limit: usize, room: &'a Room) -> Received<'a> {
    let place = tokio::time::timeout(LONGEST_WAIT, room.places.acquire()).await.ok().and_then(Result::ok);
    let overload = place.is_none().then(|| {
        ApiError::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "This server is overloaded, and stored nothing. Try again shortly",
        )
    });
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or("?").trim().to_ascii_lowercase());
    let expected = text("x-uncompressed-length")
        .or_else(|| text(header::CONTENT_LENGTH.as_str()))
        .and_then(|size| size.parse().ok());
    let bytes = Vec::with_capacity(expected.filter(|_| place.is_some()).unwrap_or(0).min(LARGE_BYTES));
    let mut sink = Bounded { bytes, limit, is_exceeded: false };
    let mut permit = None;
    let mut fault = overload;
    let encoding = text(header::CONTENT_ENCODING.as_str()).filter(|encoding| encoding != "identity");
    let mut chunks = body.into_data_stream();
    let mut sent = 0;
    let mut writer = match encoding.as_deref() {
        Some("gzip") => Writer::Gzip(Box::new(MultiGzDecoder::new(&mut sink))),
        other => {
            let unknown =
                |_| ApiError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "“Content-Encoding” must be gzip or identity");
            fault = fault.or(other.map(unknown));
            Writer::Plain(&mut sink)
        }
    };
    let broken = |why: String| Some(ApiError::new(StatusCode::BAD_REQUEST, format!("The body cannot be read: {why}")));
    while sent <= limit * PATIENCE_IN_LIMITS {
        let chunk = match chunks.next().await {
            Some(Ok(chunk)) => chunk,
            None => break,
            Some(Err(_)) => {
                fault = fault.or(broken(format!("it was cut off, or took over {} s", TIME_TO_SEND.as_secs())));
                break;
            }
        };
        sent += chunk.len();
        // In pieces, since each may grow a thousandfold.
        for piece in chunk.chunks(4096).take_while(|_| sent <= limit * PATIENCE_IN_LIMITS) {
            if fault.is_none() {
                fault = writer.write_all(piece).err().and_then(|error| broken(error.to_string()));
            }
            if permit.is_none() && writer.length() > LARGE_BYTES {
                permit = room.for_large.acquire().await.ok();
            }
        }
    }
    fault = fault.or_else(|| writer.finish().err().and_then(|error| broken(error.to_string())));
    drop(writer);
    if sink.is_exceeded || sent > limit * PATIENCE_IN_LIMITS {
        let why = format!("The body is larger than {} MiB, which is the limit after decompression", limit >> 20);
        fault = Some(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, why));
    }
    Received { bytes: sink.bytes, fault, permit, _place: place }
}

impl Received<'_> {
    /// Lets other requests go on while a large one is parsed.
    pub fn parse<T, E: Into<ApiError>>(&mut self, parse: impl FnOnce(&[u8]) -> Result<T, E>) -> Result<T, ApiError> {
        let parse = || self.fault.take().map_or_else(|| parse(&self.bytes).map_err(Into::into), Err);
        if self.permit.is_some() { tokio::task::block_in_place(parse) } else { parse() }
    }
}

enum Writer<'a> {
    Plain(&'a mut Bounded),
    Gzip(Box<MultiGzDecoder<&'a mut Bounded>>),
}

impl Writer<'_> {
    fn write_all(&mut self, bytes: &[u8]) -> std::io::Result<()> {
        match self {
            Self::Plain(sink) => sink.write_all(bytes),
            Self::Gzip(decoder) => decoder.write_all(bytes),
        }
    }

    fn finish(&mut self) -> std::io::Result<()> {
        if let Self::Gzip(decoder) = self { decoder.try_finish() } else { Ok(()) }
    }

    fn length(&self) -> usize {
        match self {
            Self::Plain(sink) => sink.bytes.len(),
            Self::Gzip(decoder) => decoder.get_ref().bytes.len(),
        }
    }
}

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.is_exceeded |= self.bytes.len() + bytes.len() > self.limit;
        if self.is_exceeded { Err(std::io::ErrorKind::FileTooLarge.into()) } else { self.bytes.write(bytes) }
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
