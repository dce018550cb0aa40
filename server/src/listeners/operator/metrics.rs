//! `/metrics`, in Prometheus's text format.

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use thenward_services::Metric;

use super::auth::Auth;
use super::{ApiError, SiteState};

pub async fn serve(State(site): SiteState, Auth(actor): Auth) -> Result<impl IntoResponse, ApiError> {
    let mut metrics = site.services.monitoring.metrics(&actor).await?;
    let samples = vec![(env!("CARGO_PKG_VERSION").into(), 1.0)];
    metrics.push(Metric { name: "build_info", help: "This server's release.", label: Some("version"), samples });
    let text: String = metrics.into_iter().map(format_metric).collect();
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}

fn format_metric(Metric { name, help, label, samples }: Metric) -> String {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    let mut text = format!("# HELP thenward_{name} {help}\n# TYPE thenward_{name} {kind}\n");
    for (label_value, value) in samples {
        let labels = label.map(|label| format!("{{{label}=\"{}\"}}", escape(&label_value))).unwrap_or_default();
        text += &format!("thenward_{name}{labels} {value}\n");
    }
    text
}

/// Escapes a label's value. A task's name can hold any name from the config file.
fn escape(value: &str) -> String {
    value.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n")
}
