//! A stand-in for a site's CA, for the answers that a real one cannot be made to give.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::get;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tower::ServiceExt;

use crate::harness::site_ca::{CONFIG, authorities, crl, identity};
use crate::harness::{Client, Site, until};

/// Builds a fake CA that answers 500 to every revocation, and loses the certificate `vanishing` as it does.
fn routes(lists: String) -> Router {
    let listed = Arc::new(Mutex::new(vec![
        json!({
            "name": "vanishing",
            "state": "signed",
            "fingerprint": "AA",
            "serial_number": 5,
            "not_after": "2040-01-01T00:00:00UTC",
        }),
        json!({ "name": "stuck", "state": "signed", "fingerprint": "BB" }),
    ]));
    let [all, one, changed] = [(); 3].map(|()| listed.clone());
    let list = async move |uri: axum::http::Uri| {
        axum::Json(if uri.query().is_some_and(|query| query.contains("requested")) {
            Vec::new()
        } else {
            all.lock().unwrap().clone()
        })
    };
    let find = async move |Path(name): Path<String>| {
        one.lock()
            .unwrap()
            .iter()
            .find(|it| it["name"] == name)
            .cloned()
            .map(axum::Json::<Value>)
            .ok_or(StatusCode::NOT_FOUND)
    };
    let fail = async move || {
        changed.lock().unwrap().retain(|it| it["name"] != "vanishing");
        (StatusCode::INTERNAL_SERVER_ERROR, "Internal Server Error: FileNotFoundException")
    };
    Router::new()
        .route("/puppet-ca/v1/certificate_revocation_list/ca", get(async move || lists))
        .route("/puppet-ca/v1/certificate_statuses/{any}", get(list))
        .route("/puppet-ca/v1/certificate_status/{name}", get(find).put(fail))
}

async fn serve(listener: TcpListener, identity: String, routes: Router) {
    let chain = CertificateDer::from_pem_slice(identity.as_bytes());
    let key = PrivateKeyDer::from_pem_slice(identity.as_bytes());
    let config = rustls::ServerConfig::builder_with_provider(thenward_agent::crypto_provider())
        .with_safe_default_protocol_versions();
    let config = config.unwrap().with_no_client_auth().with_single_cert(vec![chain.unwrap()], key.unwrap()).unwrap();
    let tls = tokio_rustls::TlsAcceptor::from(Arc::new(config));
    let mut connections = tokio::task::JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        let stream = hyper_util::rt::TokioIo::new(tls.accept(stream).await.unwrap());
        let routes = routes.clone();
        let service = hyper::service::service_fn(move |request| routes.clone().oneshot(request));
        connections.spawn(hyper::server::conn::http1::Builder::new().serve_connection(stream, service));
    }
}

on_both_databases!(odd_dates_and_failures_of_a_site_s_ca_are_told_as_they_are);

async fn odd_dates_and_failures_of_a_site_s_ca_are_told_as_they_are(mut site: Site) {
    let (root, ca) = authorities();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let lists = crl(&ca, &[]) + &crl(&root, &[]);
    let port = listener.local_addr().unwrap().port();
    for (name, text) in [
        ("chain.pem", ca.pem() + &root.pem()),
        ("crl.pem", lists.clone()),
        ("server.pem", identity(&ca, "thenward", 3)),
    ] {
        site.write(name, &text);
    }
    let stand_in = tokio::spawn(serve(listener, identity(&ca, "puppet", 4), routes(lists)));
    site.configure(&format!("{CONFIG}url = 'https://localhost:{port}'\ninterval = '1s'")).await;

    let expiries =
        until("it is read", async || Some(site.api.ok("expiries").await).filter(|list| list["total"] == 2)).await;
    assert_eq!(
        json!([expiries["items"][0]["expires_at"], expiries["items"][1]["expires_at"]]),
        json!(["2040-01-01T00:00:00Z", null])
    );
    assert!(site.api.page("/certificates").await.contains("unknown"));

    let (status, gone) = site.api.post("certificates/vanishing/revoke", json!({})).await;
    assert!(status == 200 && gone["note"].as_str().unwrap().contains("already gone"), "{gone:#}");
    let (status, problem) = site.api.post("certificates/stuck/revoke", json!({})).await;
    assert!(status == 502 && problem["detail"].as_str().unwrap().contains("answered 500"), "{problem:#}");

    stand_in.abort();
    until("the pages say so", async || site.api.page("/").await.contains("The site’s CA cannot be read").then_some(()))
        .await;
    assert_eq!(site.api.certificate("stuck").await["state"], "signed");
}

#[tokio::test]
async fn the_mirror_takes_over_what_agents_presented_before_there_was_a_url() {
    let mut site = Site::start().await;
    let (root, ca) = authorities();
    let lists = crl(&ca, &[]) + &crl(&root, &[]);
    site.write("chain.pem", &(ca.pem() + &root.pem()));
    site.write("crl.pem", &lists);
    site.write("server.pem", &identity(&ca, "thenward", 3));
    site.configure(CONFIG).await;
    let web1 = Client::secure(site.fleet_url(), &root.pem(), Some(identity(&ca, "web1", 6)));
    assert_eq!(web1.connect_as("web1").await.0, 101);

    let fingerprint = site.api.certificate("web1").await["fingerprint"].take();
    let listed = json!([{ "name": "web1", "state": "signed", "fingerprint": fingerprint, "serial_number": 6 }]);
    let routes = Router::new()
        .route("/puppet-ca/v1/certificate_revocation_list/ca", get(async move || lists))
        .route("/puppet-ca/v1/certificate_statuses/{any}", get(async move || axum::Json(listed)));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let stand_in = tokio::spawn(serve(listener, identity(&ca, "puppet", 4), routes));
    site.configure(&format!("{CONFIG}url = 'https://localhost:{port}'")).await;

    until("it can be revoked", async || {
        site.api.page("/certificates").await.contains("revoke-certificate").then_some(())
    })
    .await;
    assert_eq!(site.api.ok("certificates").await["total"], 1);
    assert!(site.api.event_messages("certificate.signed").await.is_empty());
    stand_in.abort();
}
