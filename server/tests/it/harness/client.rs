//! An HTTP client for the server under test, with shortcuts for workflows, jobs and certificates.

use reqwest::{Method, RequestBuilder};
use serde_json::Value;

use super::until;

/// An HTTP client for one listener, which sends its bearer token if it has one.
#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    pub url: String,
    pub token: Option<String>,
}

impl Client {
    /// Creates a plain HTTP client that keeps cookies and follows no redirect.
    pub fn new(port: u16, token: Option<String>) -> Self {
        let builder = reqwest::Client::builder().no_proxy().cookie_store(true).pool_max_idle_per_host(0);
        Self {
            http: builder.redirect(reqwest::redirect::Policy::none()).build().unwrap(),
            url: format!("http://127.0.0.1:{port}"),
            token,
        }
    }

    /// Creates a TLS client for the fleet listener. `identity` is a key and its certificate, in PEM.
    pub fn secure(url: String, ca: &str, identity: Option<String>) -> Self {
        let roots = reqwest::Certificate::from_pem_bundle(ca.as_bytes()).unwrap().into_iter();
        let builder = roots.fold(reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0), |builder, root| {
            builder.add_root_certificate(root)
        });
        let builder = identity.iter().fold(builder.tls_built_in_root_certs(false), |builder, pem| {
            builder.identity(reqwest::Identity::from_pem(pem.as_bytes()).unwrap())
        });
        Self { http: builder.build().unwrap(), url, token: None }
    }

    /// Builds a request. A path with no leading slash is under `/api/v1`.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let prefix = if path.starts_with('/') { "" } else { "/api/v1/" };
        let request = self.http.request(method, format!("{}{prefix}{path}", self.url));
        self.token.iter().fold(request, RequestBuilder::bearer_auth)
    }

    /// Sends a request, and returns the status and the body. A body that is not JSON becomes a JSON string.
    pub async fn send(&self, request: RequestBuilder) -> (u16, Value) {
        let response = request.send().await.unwrap();
        let status = response.status().as_u16();
        let text = response.text().await.unwrap();
        (status, serde_json::from_str(&text).unwrap_or(text.into()))
    }

    pub async fn get(&self, path: &str) -> (u16, Value) {
        self.send(self.request(Method::GET, path)).await
    }

    /// Gets `path`, asserts that the status is 200, and returns the body.
    pub async fn ok(&self, path: &str) -> Value {
        let (status, body) = self.get(path).await;
        assert_eq!(status, 200, "{path}: {body:#}");
        body
    }

    /// Returns the text of a page.
    pub async fn page(&self, path: &str) -> String {
        self.ok(path).await.as_str().unwrap().to_owned()
    }

    pub async fn delete(&self, path: &str) -> (u16, Value) {
        self.send(self.request(Method::DELETE, path)).await
    }

    pub async fn post(&self, path: &str, body: Value) -> (u16, Value) {
        self.send(self.request(Method::POST, path).json(&body)).await
    }

    pub async fn put(&self, path: &str, yaml: impl Into<Vec<u8>>) -> (u16, Value) {
        self.send(self.request(Method::PUT, path).header("content-type", "application/yaml").body(yaml.into())).await
    }

    /// Builds a form submission, as a browser without JavaScript would send it.
    pub fn form(&self, action: &str, fields: &[(&str, &str)]) -> RequestBuilder {
        self.request(Method::POST, &format!("/actions/{action}")).header("accept", "text/html").form(fields)
    }

    /// Saves a workflow, and asserts that the server accepts it.
    pub async fn save(&self, name: &str, yaml: &str) {
        let (status, body) = self.put(&format!("workflows/{name}"), yaml).await;
        assert!(status < 300, "{body:#}");
    }

    /// Saves `yaml` as the workflow `w` and starts it. Returns the execution's path.
    pub async fn start(&self, yaml: &str) -> String {
        self.save("w", yaml).await;
        self.start_saved("w", serde_json::json!({})).await
    }

    /// Starts a saved workflow, and returns the execution's path.
    pub async fn start_saved(&self, name: &str, request: Value) -> String {
        let (status, execution) = self.post(&format!("workflows/{name}/executions"), request).await;
        assert_eq!(status, 201, "{execution:#}");
        format!("executions/{}", execution["id"])
    }

    /// Waits until the execution is in the state `wanted`, and panics if it ends in another.
    pub async fn until_state(&self, execution: &str, wanted: &str) -> Value {
        until(&format!("{execution} is {wanted}"), async || {
            let found = self.get(execution).await.1;
            let state = found["state"].as_str().unwrap();
            assert!(state == wanted || ["running", "paused"].contains(&state), "{found:#}");
            (state == wanted).then_some(found)
        })
        .await
    }

    /// Starts `yaml`, and expects it to end as `wanted`. Returns the execution's path and its final body.
    pub async fn run(&self, yaml: &str, wanted: &str) -> (String, Value) {
        let execution = self.start(yaml).await;
        let ended = self.until_state(&execution, wanted).await;
        (execution, ended)
    }

    /// Returns each of an execution's jobs as "STEP NODE STATE".
    pub async fn jobs(&self, execution: &str) -> Vec<String> {
        let jobs = self.get(&format!("{execution}/jobs")).await.1;
        let describe = |job: &Value| ["step", "node", "state"].map(|field| job[field].as_str().unwrap()).join(" ");
        jobs["items"].as_array().unwrap().iter().map(describe).collect()
    }

    /// Returns the path of an execution's job, by its position.
    pub async fn job(&self, execution: &str, position: usize) -> String {
        let jobs = self.get(&format!("{execution}/jobs")).await.1;
        format!("{execution}/jobs/{}", jobs["items"][position]["id"].as_str().unwrap())
    }

    /// Returns the output of an execution's job, by its position.
    pub async fn output(&self, execution: &str, position: usize) -> String {
        self.get(&format!("{}/output", self.job(execution, position).await)).await.1["text"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// Waits for a certificate request from `name`, and signs it.
    pub async fn approve(&self, name: &str) {
        let fingerprint = self.request_of(name).await["fingerprint"].clone();
        let (status, body) =
            self.post(&format!("certificates/{name}/sign"), serde_json::json!({ "fingerprint": fingerprint })).await;
        assert_eq!(status, 200, "{body:#}");
    }

    /// Waits for a certificate request from `name`, and returns it.
    pub async fn request_of(&self, name: &str) -> Value {
        let path = format!("certificates?state=requested&name={name}");
        until(&format!("{name} asks"), async || self.get(&path).await.1["items"].get(0).cloned()).await
    }
}

/// Returns one text field of every item in an array.
pub fn column<'a>(items: &'a Value, field: &str) -> Vec<&'a str> {
    items.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap_or_default()).collect()
}
