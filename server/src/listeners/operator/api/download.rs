//! Sends an answer that the pool writes, in such a way that no client takes a cut one for whole.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{Version, header};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, TryStreamExt, stream};
use thenward_services::Error;
use thenward_services::pool::{Chunks, Held};

use super::{Result, Site};

/// The way in which a long answer reaches this request's client.
pub struct Download {
    site: Arc<Site>,
    version: Version,
}

impl FromRequestParts<Arc<Site>> for Download {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, site: &Arc<Site>) -> std::result::Result<Self, Infallible> {
        Ok(Self { site: site.clone(), version: parts.version })
    }
}

impl Download {
    /// Answers with CSV that a browser saves as `NAME.csv`.
    pub async fn csv_file(self, name: &str, rows: Chunks) -> Result<Response> {
        let disposition = [(header::CONTENT_DISPOSITION, format!("attachment; filename=\"{name}.csv\""))];
        Ok((disposition, self.send("text/csv; charset=utf-8", rows).await?).into_response())
    }

    /// Streams the answer, and breaks the connection on a failure.
    ///
    /// In HTTP/1.0 a broken connection looks like the end of a stream, so there the answer is collected first.
    pub async fn send(self, content_type: &'static str, chunks: Chunks) -> Result<Response> {
        let response = if self.version < Version::HTTP_11 {
            collect(chunks, self.site.services.page_lane.hold(0)?).await?
        } else {
            Body::from_stream(chunks.inspect_err(Error::log)).into_response()
        };
        Ok(([(header::CONTENT_TYPE, content_type)], response).into_response())
    }
}

/// Makes a response of known length. Each chunk counts against the memory budget until it is sent.
async fn collect(mut chunks: Chunks, mut held: Held) -> Result<Response> {
    let mut whole = Vec::new();
    while let Some(chunk) = chunks.try_next().await? {
        held.grow(chunk.len())?;
        whole.push(chunk);
    }
    let length = [(header::CONTENT_LENGTH, held.bytes().to_string())];
    let release = move |chunk: Vec<u8>| held.resize(held.bytes() - chunk.len()).map(|()| chunk);
    Ok((length, Body::from_stream(stream::iter(whole).map(release))).into_response())
}
