//! The files that `build.rs` embeds.

use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use thenward_app::Assets;

pub const NO_BUNDLE: &str = "This build has no browser bundle, so pages do not update by themselves. \
    Run `rustup target add wasm32-unknown-unknown` and build again.";
pub const ASSETS: Assets = Assets { folder: FOLDER, has_bundle: HAS_BUNDLE };

struct File {
    name: &'static str,
    plain: &'static [u8],
    /// By the name of each encoding.
    packed: &'static [(&'static str, &'static [u8])],
}

include!(concat!(env!("OUT_DIR"), "/assets.rs"));

/// The folder's name is a hash of its content, so a file may be cached for ever.
pub async fn serve(Path((version, name)): Path<(String, String)>, request: HeaderMap) -> Response {
    let Some(file) = FILES.iter().find(|file| file.name == name && FOLDER.ends_with(&version)) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let media_type = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript",
        Some("svg") => "image/svg+xml",
        Some("wasm") => "application/wasm",
        _ => "application/octet-stream",
    };
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CACHE_CONTROL, "public, max-age=31536000, immutable"),
        (header::VARY, "accept-encoding"),
    ];
    match file.packed.iter().find(|(encoding, _)| super::guard::mentions(&request, header::ACCEPT_ENCODING, encoding)) {
        Some(&(encoding, bytes)) => (headers, [(header::CONTENT_ENCODING, encoding)], bytes).into_response(),
        None => (headers, file.plain).into_response(),
    }
}
