//! What both listeners need in order to record the requests that they refuse.

use std::net::IpAddr;

use axum::extract::Request;
use axum::http::{Method, StatusCode};
use axum::response::Response;
use thenward_model::core::audit::RefusalKind;
use thenward_services::RefusedRequest;

use super::loggable_path;

/// Why a request was not served. A response that reports an error has this among its extensions.
#[derive(Clone)]
pub struct Denial {
    pub status: StatusCode,
    pub reason: String,
    /// What a form was about, since the path of an action does not say.
    pub subject: Option<String>,
}

/// What a request asked for, which is kept while the request is served.
pub struct Asked {
    method: Method,
    path: String,
}

impl Denial {
    pub fn new(status: StatusCode, reason: impl Into<String>) -> Self {
        Self { status, reason: reason.into(), subject: None }
    }

    pub fn attach_to(self, mut response: Response) -> Response {
        response.extensions_mut().insert(self);
        response
    }
}

impl Asked {
    pub fn of(request: &Request) -> Self {
        Self { method: request.method().clone(), path: loggable_path(request.uri().path()).to_owned() }
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn is_change(&self) -> bool {
        !self.method.is_safe()
    }

    pub fn refused(self, address: IpAddr, denial: Denial) -> RefusedRequest {
        let kind = if self.is_change() { RefusalKind::Change } else { RefusalKind::Read };
        let subject = denial.subject.map(|subject| format!(" ({subject})")).unwrap_or_default();
        let target = format!("{} {}{subject}", self.method, self.path);
        RefusedRequest { kind, address, target, reason: denial.reason }
    }
}
