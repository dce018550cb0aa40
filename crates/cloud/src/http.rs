//! The HTTP client, limits and error handling that the clouds' clients share.

use std::time::Duration;

use reqwest::{Response, StatusCode, Url};

use crate::provider::Failure;
use crate::{Error, Result};

const MAX_ANSWER_BYTES: usize = 64 << 20;
const TRIES_WHEN_THROTTLED: u32 = 6;
/// The most pages that are read of one list. With the largest pages, that is room for half a million machines.
pub const MAX_PAGES: u32 = 1000;

/// Starts to build an HTTP client that has timeouts and follows no redirects.
pub fn builder() -> reqwest::ClientBuilder {
    let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    builder.connect_timeout(Duration::from_secs(10)).timeout(Duration::from_secs(45))
}

/// Builds an HTTP client with the settings of [`builder`].
pub fn client() -> Result<reqwest::Client> {
    Ok(builder().build()?)
}

/// Parses an endpoint from the config file.
pub fn url(text: &str) -> Result<Url> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| Error("Write the endpoint as https://HOST/PATH".into()))
}

/// Reads an answer's body, and fails if it is larger than [`MAX_ANSWER_BYTES`].
pub async fn read_body(mut response: Response) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend(chunk);
        if body.len() > MAX_ANSWER_BYTES {
            return Err(Error(format!("The answer is larger than {} MiB", MAX_ANSWER_BYTES >> 20)));
        }
    }
    Ok(body)
}

/// Calls `send` until it is not throttled, up to [`TRIES_WHEN_THROTTLED`] times, with exponential backoff and jitter.
pub async fn retry_while_throttled<T, F: Future<Output = Result<T, Failure>>>(
    send: impl Fn() -> F,
) -> Result<T, Failure> {
    for tries in 1..TRIES_WHEN_THROTTLED {
        match send().await {
            Err(Failure::Throttled(_)) => {
                let jitter = 0.5 + fastrand::f32() / 2.0;
                tokio::time::sleep(Duration::from_millis(250 << tries).mul_f32(jitter)).await;
            }
            answer => return answer,
        }
    }
    send().await
}

/// Classifies an error by its HTTP status. After a timeout or a fault of the server, the request may have taken effect.
pub fn failure(status: StatusCode, message: String) -> Failure {
    let first_line = message.lines().next().unwrap_or_default().trim();
    let message = thenward_model::core::text::shorten(first_line, 500);
    match status.as_u16() {
        429 => Failure::Throttled(message),
        408 | 500.. => Failure::Unknown(message),
        _ => Failure::Refused(message),
    }
}
