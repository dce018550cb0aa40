//! Sets up users, limited tokens, and TLS on the operator listener.

use reqwest::{Method, Response};
use serde_json::{Value, json};

use super::{Client, Site};

pub const PASSWORD: &str = "correct horse battery";

impl Site {
    /// Creates a user, and returns a client that is signed in with [`PASSWORD`].
    pub async fn user(&self, name: &str, rights: Value) -> Client {
        let (status, user) = self.api.put(&format!("users/{name}"), rights.to_string()).await;
        assert_eq!(status, 201, "{user}");
        self.follow_link(user["link"].as_str().unwrap()).await
    }

    /// Chooses [`PASSWORD`] through an invitation or reset link, and returns the signed-in client.
    pub async fn follow_link(&self, link: &str) -> Client {
        let browser = Client::new(self.ports.0, None);
        let secret = link.trim().rsplit('=').next().unwrap();
        let chosen = browser.send(browser.form("choose-password", &[("secret", secret), ("password", PASSWORD)])).await;
        assert_eq!(chosen.0, 303, "{chosen:?}");
        browser
    }

    /// Creates an API token, and returns a client that uses it and the token's id.
    pub async fn token(&self, name: &str, rights: Value) -> (Client, Value) {
        let (status, made) = self.api.post("tokens", json!({ "name": name, "rights": rights })).await;
        assert_eq!(status, 201, "{made}");
        (Client::new(self.ports.0, made["token"].as_str().map(str::to_owned)), made["id"].clone())
    }

    /// Restarts the server with TLS on the operator listener, under a certificate from the site's own CA. Returns the
    /// listener's URL.
    pub async fn secure_web(&mut self) -> String {
        assert!(self.command(&["cert", "issue", "web", "--alt-name", "localhost", "--out", "web"]).status.success());
        let web = "[web]\ncert_file = \"web/cert.pem\"\nkey_file = \"web/key.pem\"\n";
        self.configure(&(self.read("config.toml") + web)).await;
        format!("https://localhost:{}", self.ports.0)
    }
}

impl Client {
    /// Opens the stream of server-sent events, starting after the latest event.
    pub async fn stream(&self) -> Response {
        let opened = self
            .request(Method::GET, "events?after=latest")
            .header("accept", "text/event-stream")
            .send()
            .await
            .unwrap();
        opened.error_for_status().unwrap()
    }
}
