//! The middleware that records each refusal of the fleet listener.

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::Response;
use thenward_services::Presented;

use super::{CHEF_TOKEN_HEADER, FleetState};
use crate::listeners::Caller;
use crate::listeners::refusals::{Asked, Denial};

pub async fn record(
    State(fleet): FleetState,
    Extension(caller): Extension<Caller>,
    request: Request,
    next: Next,
) -> Response {
    let asked = Asked::of(&request);
    let chef_token = request.headers().get(CHEF_TOKEN_HEADER).cloned();
    let mut response = next.run(request).await;
    // The status is the denial's own, because a refused command may be answered with 503.
    let is_refusal = |denial: &Denial| matches!(denial.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
    let Some(denial) = response.extensions_mut().remove::<Denial>().filter(is_refusal) else { return response };
    let presented = match (&caller.certificate, chef_token.as_ref().and_then(|token| token.to_str().ok())) {
        (Some(certificate), _) => Presented::Certificate(&certificate.name),
        (None, Some(token)) => Presented::ChefToken(token),
        (None, None) => Presented::Nothing,
    };
    fleet.services.audit.note_refusal(presented, asked.refused(caller.address, denial)).await;
    response
}
