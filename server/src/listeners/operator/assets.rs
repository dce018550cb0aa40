//! Serves the files that `build.rs` embeds.

use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use thenward_app::Assets;

use super::guard::header_contains;

pub const NO_BUNDLE: &str = "This build has no browser bundle, so workflows can be edited only as YAML. \
    Run `rustup target add wasm32-unknown-unknown` and build again.";
pub const ASSETS: Assets = Assets { folder: FOLDER, modules: MODULES, has_bundle: HAS_BUNDLE };

struct File {
    name: &'static str,
    plain: &'static [u8],
    /// The compressed forms of the file, each with the name of its encoding.
    packed: &'static [(&'static str, &'static [u8])],
}

include!(concat!(env!("OUT_DIR"), "/assets.rs"));
include!(concat!(env!("OUT_DIR"), "/manual.rs"));

/// Serves one file. The folder's name is a hash of its content, so a browser may cache the file for ever.
pub async fn serve(Path((version, name)): Path<(String, String)>, request: HeaderMap) -> Response {
    let Some(file) = FILES.iter().find(|file| file.name == name && FOLDER.ends_with(&version)) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let media_type = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript",
        Some("png") => "image/png",
        Some("svg") => "image/svg+xml",
        Some("wasm") => "application/wasm",
        _ => "application/octet-stream",
    };
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CACHE_CONTROL, "public, max-age=31536000, immutable"),
        (header::VARY, "accept-encoding"),
    ];
    let is_accepted = |encoding| header_contains(&request, header::ACCEPT_ENCODING, encoding);
    match file.packed.iter().find(|(encoding, _)| is_accepted(encoding)) {
        Some(&(encoding, bytes)) => (headers, [(header::CONTENT_ENCODING, encoding)], bytes).into_response(),
        None => (headers, file.plain).into_response(),
    }
}
