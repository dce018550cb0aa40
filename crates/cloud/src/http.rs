//! What every cloud's client does alike.

use std::time::Duration;

use reqwest::{Response, StatusCode, Url};

use crate::provider::Failure;
use crate::{Error, Result};

const MAX_ANSWER_BYTES: usize = 64 << 20;
const TRIES_WHEN_THROTTLED: u32 = 6;
/// With the largest pages, room for half a million machines.
pub const MAX_PAGES: u32 = 1000;

pub fn client() -> Result<reqwest::Client> {
    let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    Ok(builder.connect_timeout(Duration::from_secs(10)).timeout(Duration::from_secs(45)).build()?)
}

pub fn url(text: &str) -> Result<Url> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| Error("Write its endpoint as https://HOST/PATH".into()))
}

pub async fn body(mut response: Response) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend(chunk);
        if body.len() > MAX_ANSWER_BYTES {
            return Err(Error(format!("The answer is larger than {} MiB", MAX_ANSWER_BYTES >> 20)));
        }
    }
    Ok(body)
}

/// Asks again, after growing and random pauses, for as long as the provider says that it is asked too often.
pub async fn patiently<T, F: Future<Output = Result<T, Failure>>>(ask: impl Fn() -> F) -> Result<T, Failure> {
    for tries in 1..TRIES_WHEN_THROTTLED {
        match ask().await {
            Err(Failure::Throttled(_)) => {
                tokio::time::sleep(Duration::from_millis(250 << tries).mul_f32(0.5 + fastrand::f32() / 2.0)).await
            }
            answer => return answer,
        }
    }
    ask().await
}

/// A server's own fault leaves open whether it did as it was asked.
pub fn failure(status: StatusCode, words: String) -> Failure {
    let words = thenward_model::core::text::shorten(words.lines().next().unwrap_or_default().trim(), 500);
    match status.as_u16() {
        429 => Failure::Throttled(words),
        408 | 500.. => Failure::Unknown(words),
        _ => Failure::Refused(words),
    }
}
