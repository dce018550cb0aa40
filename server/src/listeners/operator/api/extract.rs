//! Versions of axum's extractors whose errors are problem documents.

use axum::body::Bytes;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use serde::de::DeserializeOwned;
use thenward_model::core::text::shorten;
use thenward_services::Precondition;

use super::ApiError;

#[derive(FromRequestParts)]
#[from_request(via(axum::extract::Path), rejection(ApiError))]
pub struct Path<T>(pub T);

#[derive(FromRequestParts)]
#[from_request(via(axum::extract::Query), rejection(ApiError))]
pub struct Query<T>(pub T);

pub struct Body(pub Bytes);

impl Body {
    pub fn text(&self) -> Result<String, ApiError> {
        let text = thenward_files::decode(&self.0).map_err(|error| {
            ApiError::new(StatusCode::BAD_REQUEST, format!("Line {} of the body is not UTF-8 text", error.line))
        })?;
        Ok(text.into_owned())
    }

    /// Parses the body as JSON whatever its `Content-Type` says, since `curl -d` says something else. An empty body
    /// counts as an empty object.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, ApiError> {
        let text = self.text()?;
        let json = text.trim_ascii();
        serde_json::from_str(if json.is_empty() { "{}" } else { json }).map_err(|error| {
            let cause = thenward_wire::json::explain(json, &error);
            ApiError::new(StatusCode::BAD_REQUEST, format!("In the body: {}", shorten(&cause, 300)))
        })
    }
}

impl<S: Send + Sync> FromRequest<S> for Body {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self, ApiError> {
        Bytes::from_request(request, state).await.map(Self).map_err(|rejection| match rejection.status() {
            StatusCode::PAYLOAD_TOO_LARGE => ApiError::too_large(),
            status => ApiError::new(status, rejection.body_text()),
        })
    }
}

/// What `If-Match` or `If-None-Match: *` expects of the record that a request changes.
pub struct Expected(pub Precondition);

/// The headers that [`Expected`] reads, for the OpenAPI document.
#[derive(utoipa::IntoParams)]
#[into_params(parameter_in = Header)]
#[expect(dead_code, reason = "only its description is used")]
pub struct ExpectedHeaders {
    /// Change the record only if this is its `ETag`; 412 otherwise.
    #[param(rename = "If-Match")]
    if_match: Option<String>,
    /// With `*`, save only if no record has the name; 412 otherwise.
    #[param(rename = "If-None-Match")]
    if_none_match: Option<String>,
}

impl<S: Sync> FromRequestParts<S> for Expected {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let text = |name| parts.headers.get(name).map(|value| value.to_str().unwrap_or_default().trim());
        let precondition = match (text(header::IF_MATCH), text(header::IF_NONE_MATCH)) {
            (None, None) => Precondition::None,
            (None, Some("*")) => Precondition::Absent,
            (Some("*"), None) => Precondition::Present,
            // A proxy that compresses an answer marks its tag as weak.
            (Some(tag), None) => Precondition::Version(tag.trim_start_matches("W/").trim_matches('"').to_owned()),
            (_, Some(_)) => {
                let advice = "Send either If-Match with the record's ETag, or If-None-Match: *";
                return Err(ApiError::new(StatusCode::BAD_REQUEST, advice));
            }
        };
        Ok(Self(precondition))
    }
}

/// Makes the `ETag` header for a record's version.
pub fn etag(version: &str) -> [(header::HeaderName, String); 1] {
    [(header::ETAG, format!("\"{version}\""))]
}

/// An id of the wrong form names nothing, so it gets a 404.
impl From<PathRejection> for ApiError {
    fn from(rejection: PathRejection) -> Self {
        Self::new(StatusCode::NOT_FOUND, rejection.body_text())
    }
}

impl From<QueryRejection> for ApiError {
    fn from(rejection: QueryRejection) -> Self {
        Self::new(rejection.status(), rejection.body_text())
    }
}
