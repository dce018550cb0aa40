//! The audit log.

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use thenward_model::core::audit::{AuditEntry, AuditFilter};
use thenward_model::core::list::{List, Paging};
use utoipa_axum::routes;

use crate::listeners::operator::SiteState;
use crate::listeners::operator::api::extract::Query;
use crate::listeners::operator::api::{Download, Result, Routes};
use crate::listeners::operator::auth::Auth;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_audit)).routes(routes!(export_audit))
}

/// The audit log, newest first: who changed what and from where, with the values before and after.
#[utoipa::path(get, path = "/audit", params(AuditFilter, Paging), responses((status = OK, body = List<AuditEntry>)))]
async fn list_audit(
    State(site): SiteState,
    Auth(actor): Auth,
    Query(filter): Query<AuditFilter>,
    Query(paging): Query<Paging>,
) -> Result<Json<List<AuditEntry>>> {
    Ok(Json(site.services.audit.audit(&actor, &filter, &paging).await?))
}

/// Export the whole audit log, or its matching entries, as CSV.
#[utoipa::path(
    get, path = "/audit.csv",
    params(AuditFilter),
    responses((status = OK, body = String, content_type = "text/csv"))
)]
async fn export_audit(
    State(site): SiteState,
    Auth(actor): Auth,
    download: Download,
    Query(filter): Query<AuditFilter>,
) -> Result<Response> {
    download.csv_file("audit", site.services.audit.audit_csv(&actor, filter).await?).await
}
