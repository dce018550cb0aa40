//! The demo's destination for notifications: a listener on loopback that takes every message and keeps none.

use std::net::Ipv4Addr;

use axum::Router;
use axum::body::Bytes;
use axum::http::StatusCode;
use thenward_model::automation::destination::DestinationRequest;
use thenward_services::{Actor, Precondition, Services};
use tokio::net::TcpListener;

const DESTINATION: &str = "stand-in";
const EVENTS: [&str; 4] = ["execution.failed", "execution.succeeded", "group.scaling", "check.failing"];

/// Starts the listener, which lasts as long as the process, and gives its URL.
pub async fn listen() -> anyhow::Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let url = format!("http://{}/", listener.local_addr()?);
    let router = Router::new().fallback(async |_: Bytes| StatusCode::NO_CONTENT);
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok(url)
}

/// Points the destination at the listener, which has another port on each start.
pub async fn point_at(services: &Services, url: String) -> anyhow::Result<()> {
    let events = EVENTS.map(str::to_owned).into();
    let request = DestinationRequest { url: Some(url), events, ..DestinationRequest::default() };
    services.destinations.put_destination(&Actor::CommandLine, DESTINATION, request, &Precondition::None).await?;
    Ok(())
}
