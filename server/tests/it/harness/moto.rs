//! A stand-in for AWS, on loopback.

use std::process::Command;
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode};
use reqwest::Method;

use super::{Client, Process, Site, append_to, free_port, receiver, until};

pub const SECRET: &str = "a-dummy-secret";

/// A running moto server, and a relay in front of it that can leave a request unanswered.
pub struct Moto {
    pub client: Client,
    /// The endpoint for the server under test. The relay forwards every request, unless a trap is set.
    pub relay: String,
    trap: Arc<Mutex<Option<Trap>>>,
    _process: Process,
}

/// A fault to inject: the next request that names `action` is never answered.
#[derive(Clone, Copy)]
pub struct Trap {
    pub action: &'static str,
    /// Whether moto still carries out the unanswered request.
    pub is_done_anyway: bool,
}

impl Moto {
    /// Starts moto and the relay, and writes dummy credentials to the file `keys`.
    pub async fn start(site: &Site) -> Self {
        let port = free_port();
        let python = std::env::var("PEERS_VENV").expect("`make test` sets PEERS_VENV");
        let mut command = Command::new(format!("{python}/bin/moto_server"));
        command.args(["-H", "127.0.0.1", "-p", &port.to_string()]).env("AWS_EC2_METADATA_DISABLED", "true");
        let _process = Process(command.stderr(append_to(&site.path("moto.out"))).spawn().unwrap());
        let client = Client::new(port, None);
        let trap = Arc::<Mutex<Option<Trap>>>::default();
        until("moto answers", async || client.request(Method::GET, "/moto-api/").send().await.ok()).await;
        site.write("keys", &format!("[default]\naws_access_key_id = dummy\naws_secret_access_key = {SECRET}\n"));

        let moto = client.clone();
        let set = trap.clone();
        let pass_on = move |headers: HeaderMap, body: String| async move {
            let trap = set.lock().unwrap().filter(|trap| format!("{headers:?}{body}").contains(trap.action));
            let mut answer = None;
            if trap.is_none_or(|trap| trap.is_done_anyway) {
                answer = Some(moto.request(Method::POST, "/").headers(headers).body(body).send().await.unwrap());
            }
            match answer.filter(|_| trap.is_none()) {
                Some(answer) => {
                    (StatusCode::from_u16(answer.status().as_u16()).unwrap(), answer.bytes().await.unwrap())
                }
                None => {
                    set.lock().unwrap().take();
                    std::future::pending().await
                }
            }
        };
        let relay = format!("http://127.0.0.1:{}", receiver::serve(axum::Router::new().fallback(pass_on)).await);
        Self { client, relay, trap, _process }
    }

    /// Sets the trap, runs `cause`, and kills the server once its request has been trapped.
    pub async fn crash_at(&self, site: &mut Site, trap: Trap, cause: impl AsyncFnOnce(&Site)) {
        *self.trap.lock().unwrap() = Some(trap);
        cause(site).await;
        until(trap.action, async || self.trap.lock().unwrap().is_none().then_some(())).await;
        site.server.kill();
    }

    /// Builds a request to an AWS service. Moto picks the service by the signature's scope, and checks nothing else.
    pub fn request(&self, service: &str) -> reqwest::RequestBuilder {
        let scope = format!("AWS4-HMAC-SHA256 Credential=dummy/20260101/us-east-1/{service}/aws4_request, Signature=0");
        self.client.request(Method::POST, "/").header("authorization", scope)
    }

    /// Calls an AWS service by the query protocol, and returns the XML response.
    pub async fn ask(&self, service: &str, fields: &[(&str, &str)]) -> String {
        let (status, body) = self.client.send(self.request(service).form(fields)).await;
        assert_eq!(status, 200, "{body}");
        body.as_str().unwrap().to_owned()
    }
}
