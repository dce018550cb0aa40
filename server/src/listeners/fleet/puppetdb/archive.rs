//! PuppetDB's routes for exporting and importing an archive.

use std::fs::File;

use axum::Json;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use futures_util::TryStreamExt;
use multer::{Constraints, Multipart, SizeLimit};
use serde_json::{Value, json};
use thenward_model::core::rights::Permission;
use thenward_services::Error;
use tokio::io::AsyncWriteExt;

use crate::listeners::fleet::{FleetState, PeerActor, TextError};
use crate::listeners::operator::ApiError;

const MAX_ARCHIVE_BYTES: u64 = 16 << 30;
const FIELD: &str = "archive";

pub async fn export(State(fleet): FleetState, PeerActor(actor): PeerActor, uri: Uri) -> Result<Response, TextError> {
    actor.require(Permission::Query)?;
    // `puppet db export` always names a profile.
    let mut parameters = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    if parameters.any(|(name, value)| name != "anonymization_profile" || value != "none") {
        return Err(TextError::invalid("The only supported parameter is anonymization_profile=none"));
    }
    let chunks = fleet.services.puppetdb.export_archive(&actor).await?;
    let chunks = chunks.inspect_err(|error| tracing::warn!("An archive was cut short: {}", error.cause()));
    Ok(([(header::CONTENT_TYPE, "application/octet-stream")], Body::from_stream(chunks)).into_response())
}

pub async fn import(
    State(fleet): FleetState,
    PeerActor(actor): PeerActor,
    request: Request,
) -> Result<Json<Value>, TextError> {
    actor.require(Permission::Submit)?;
    let only_import = fleet.archive_permit.clone().try_acquire_owned();
    let only_import = only_import.map_err(|_| Error::Conflict("Another archive is being imported".into()))?;
    let (head, body) = request.into_parts();
    let file = receive(&head.headers, body).await?;
    // A client that hangs up must not leave half of the archive imported.
    let importing = tokio::spawn(async move {
        let _only_import = only_import;
        fleet.services.puppetdb.import_archive(&actor, file).await
    });
    let commands = importing.await.map_err(Error::internal)??;
    Ok(Json(json!({ "ok": true, "commands": commands })))
}

/// Copies the uploaded archive into a temporary file, since an import reads it twice.
async fn receive(headers: &HeaderMap, body: Body) -> Result<File, TextError> {
    let missing = || TextError::invalid(format!("Send the file as the field “{FIELD}” of a multipart form"));
    let content_type = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    // PuppetDB's documentation names the one type, and its clients send the other.
    let boundary = multer::parse_boundary(content_type.replace("multipart/mixed", "multipart/form-data"));
    let limit = Constraints::new().size_limit(SizeLimit::new().whole_stream(MAX_ARCHIVE_BYTES));
    let mut form = Multipart::with_constraints(body.into_data_stream(), boundary.map_err(|_| missing())?, limit);
    while let Some(mut field) = form.next_field().await.map_err(upload_error)? {
        if field.name() == Some(FIELD) {
            let unwritable = |error| Error::Busy(format!("The server cannot keep the archive in a file: {error}"));
            let mut file = tokio::fs::File::from_std(tempfile::tempfile().map_err(unwritable)?);
            while let Some(chunk) = field.chunk().await.map_err(upload_error)? {
                file.write_all(&chunk).await.map_err(unwritable)?;
            }
            file.flush().await.map_err(unwritable)?;
            return Ok(file.into_std().await);
        }
    }
    Err(missing())
}

fn upload_error(error: multer::Error) -> ApiError {
    match error {
        multer::Error::StreamSizeExceeded { limit } => {
            ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, format!("An archive may be at most {} GiB", limit >> 30))
        }
        _ => ApiError::new(StatusCode::BAD_REQUEST, "The upload is not a complete multipart form, or it took too long"),
    }
}
