//! A length of time that is written as `90s` or `5m`.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

const MAX_LENGTH: Duration = Duration::from_secs(7 * 86_400);

/// A length of time from one second to seven days, such as `90s` or `5m`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(value_type = String, example = "5m"))]
#[serde(try_from = "String", into = "String")]
pub struct Span(pub Duration);

impl Span {
    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl TryFrom<String> for Span {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let length = humantime::parse_duration(text.trim()).ok();
        length
            .filter(|length| (Duration::from_secs(1)..=MAX_LENGTH).contains(length))
            .map(Self)
            .ok_or("Expected a length of time from 1s to 7d, with its unit")
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        span.to_string()
    }
}

impl fmt::Display for Span {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(formatter)
    }
}
