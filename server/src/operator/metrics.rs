//! `/metrics`, in Prometheus's text format.

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use thenward_services::metrics::Metric;

use super::auth::Who;
use super::{ApiError, Shared};

pub async fn serve(State(site): Shared, Who(actor): Who) -> Result<impl IntoResponse, ApiError> {
    let version = vec![(env!("CARGO_PKG_VERSION").into(), 1.0)];
    let build = Metric { name: "build_info", help: "This server's release.", label: Some("version"), samples: version };
    let text: String = site.services.metrics(&actor).await?.into_iter().chain([build]).map(write).collect();
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}

/// Every label's value is one of our own words, so none needs escaping.
fn write(Metric { name, help, label, samples }: Metric) -> String {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    let sample = |(key, value): (String, f64)| {
        format!("thenward_{name}{} {value}\n", label.map(|label| format!("{{{label}=\"{key}\"}}")).unwrap_or_default())
    };
    format!(
        "# HELP thenward_{name} {help}\n# TYPE thenward_{name} {kind}\n{}",
        samples.into_iter().map(sample).collect::<String>()
    )
}
