//! The pages for nodes, runs, facts and roles, and the API routes behind them.

mod decommission;
mod lists;
mod node;
mod roles;

use reqwest::Method;
use serde_json::Value;

use crate::harness::Client;

/// What the page's script is told about a form that it has sent.
struct Outcome {
    status: u16,
    html: String,
    is_done: bool,
    location: String,
}

/// Sends a form as the page's script does.
async fn submit(client: &Client, action: &str, fields: &[(&str, &str)]) -> Outcome {
    let (status, body) = client.send(client.request(Method::POST, &format!("/actions/{action}")).form(fields)).await;
    let text = |field: &str| body[field].as_str().unwrap_or_default().to_owned();
    Outcome { status, html: text("html"), is_done: body["is_done"] == true, location: text("location") }
}

/// Returns the value of the first hidden field or button with this name.
fn value_of(html: &str, name: &str) -> String {
    let (_, rest) = html.split_once(&format!("name=\"{name}\" value=\"")).unwrap_or_else(|| panic!("{name}: {html}"));
    rest.split('"').next().unwrap().to_owned()
}

/// Returns one parameter of an address.
fn parameter(address: &str, name: &str) -> String {
    let query = address.split_once('?').unwrap_or_default().1;
    let found = form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name);
    found.map(|(_, value)| value.into_owned()).unwrap_or_default()
}

async fn etag_of(client: &Client, path: &str) -> String {
    let response = client.request(Method::GET, path).send().await.unwrap();
    response.headers()["etag"].to_str().unwrap().to_owned()
}

/// Sends a request with one condition, such as `If-Match`, and returns its status.
async fn status_if(client: &Client, method: Method, path: &str, condition: (&str, &str), body: &Value) -> u16 {
    client.send(client.request(method, path).header(condition.0, condition.1).json(body)).await.0
}
