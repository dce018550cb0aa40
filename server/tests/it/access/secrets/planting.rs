//! Sends marked secrets to a server by each way in, and remembers who may find each.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use reqwest::Method;
use serde_json::{Value, json};

use super::reading::Found;
use crate::harness::agent::Agent;
use crate::harness::ca::{CsrOptions, request};
use crate::harness::compiler::{catalog, facts, failing, minutes_ago, report, with};
use crate::harness::{Site, until};

const CHEF_RUN: &str = include_str!("../../../fixtures/chef/run_converge_success.json");
/// The ends of the OIDs of `pp_project` and `pp_preshared_key`.
const PROJECT: [u64; 2] = [1, 7];
const PRESHARED_KEY: [u64; 2] = [1, 4];

/// Who may find a secret. Each may also find what those before it may.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Audience {
    Viewers,
    /// An operator, whatever their limit.
    AnyOperator,
    /// The operators of the node that the secret is about.
    Operators,
    Nobody,
}

struct Secret {
    way_in: &'static str,
    text: String,
    audience: Audience,
    /// What the database must have in the secret's place, if anything.
    trace: Option<String>,
}

pub struct Plantation {
    prefix: &'static str,
    secrets: Vec<Secret>,
}

impl Plantation {
    /// The tokens that are planted will start with `prefix`.
    pub fn with_prefix(prefix: &'static str) -> Self {
        Self { prefix, secrets: Vec::new() }
    }

    /// Describes each secret that is in `found`, though `reader` may not see it.
    pub fn leaks(&self, reader: &str, audience: Audience, found: &Found) -> Vec<String> {
        let describe = |secret: &Secret| {
            let places = found.iter().filter(|(_, text)| text.contains(&secret.text));
            let places: Vec<_> = places.map(|(place, _)| place.as_str()).take(8).collect();
            (!places.is_empty()).then(|| format!("{reader} finds {} in {}", secret.way_in, places.join(", ")))
        };
        self.secrets.iter().filter(|secret| secret.audience > audience).filter_map(describe).collect()
    }

    /// Describes each secret that an admin should have found and has not, and each token that never arrived.
    pub fn missing(&self, found_by_admin: &Found, stored: &Found) -> Vec<String> {
        let is_in = |found: &Found, wanted: &str| found.iter().any(|(_, text)| text.contains(wanted));
        let is_missing = |secret: &&Secret| match &secret.trace {
            Some(trace) => !is_in(stored, trace),
            None => secret.audience != Audience::Nobody && !is_in(found_by_admin, &secret.text),
        };
        self.secrets.iter().filter(is_missing).map(|secret| format!("{} is nowhere", secret.way_in)).collect()
    }

    /// A text with a new token in it, which nobody may find.
    fn token(&mut self, way_in: &'static str) -> String {
        let text = thenward_services::secret::generate();
        let label = format!("{way_in}={}", self.prefix);
        let planted = format!("{label}{text}");
        self.secrets.push(Secret { way_in, text, audience: Audience::Nobody, trace: Some(label) });
        planted
    }

    fn password(&mut self, way_in: &'static str, audience: Audience) -> String {
        let text = format!("marked{}", &thenward_services::secret::generate()[..12]);
        self.secrets.push(Secret { way_in, text: text.clone(), audience, trace: None });
        text
    }

    fn forbid(&mut self, way_in: &'static str, text: &str) {
        self.secrets.push(Secret { way_in, text: text.into(), audience: Audience::Nobody, trace: None });
    }

    /// Has the server follow a stand-in for PuppetDB, which holds a node with a token in its facts.
    pub async fn by_import(&mut self, site: &mut Site) {
        let at = minutes_ago(5);
        let node = json!({ "certname": "imported", "facts_timestamp": at, "producer_timestamp": at, "timestamp": at });
        let fact = json!({ "name": "motd", "value": self.token("imported-fact") });
        let factset = with(node.clone(), json!({ "facts": { "data": [fact] } }));
        let answer = async move |query: String| {
            let rows = [("factsets", factset), ("\"nodes\"", node)].into_iter();
            axum::Json(Vec::from_iter(rows.filter(|(entity, _)| query.contains(entity)).map(|(_, row)| row).take(1)))
        };
        let port = crate::harness::receiver::serve(axum::Router::new().fallback(answer)).await;
        let watched = "[events]\nfacts = [\"motd\", \"db_password\"]";
        site.configure(&format!("[puppetdb]\nurl = \"http://127.0.0.1:{port}\"\n{watched}")).await;
        until("the node is imported", async || (site.api.get("nodes/imported").await.0 == 200).then_some(())).await;
    }

    /// Has the server make a secret of each kind, and reports them all as facts.
    pub async fn real_tokens(&mut self, site: &Site, signing_key: &str) {
        let made = async |path, body: Value, field: &str| {
            site.api.post(path, body).await.1[field].as_str().unwrap().to_owned()
        };
        let invited = site.api.put("users/invited", r#"{ "access": "viewer" }"#).await.1;
        let real = [
            ("an API token", site.api.token.clone().unwrap()),
            ("an enrolment token", made("enrolment-tokens", json!({}), "token").await),
            ("a Chef token", made("chef-tokens", json!({}), "token").await),
            ("a link", invited["link"].as_str().unwrap().rsplit('=').next().unwrap().to_owned()),
            ("a signing key", signing_key.to_owned()),
        ];
        for (kind, secret) in &real {
            self.forbid(kind, &secret[secret.len() - 40..]);
        }
        site.compiler().submit(facts("real", 0, json!({ "notes": real.map(|(_, secret)| secret) }))).await;
    }

    /// Reports our own user-data as facts, plain and in each encoding.
    pub async fn encoded_tokens(&mut self, site: &Site) {
        let made = site.api.post("enrolment-tokens", json!({})).await.1;
        let user_data = made["bootstrap"].as_str().unwrap();
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
        gzip.write_all(user_data.as_bytes()).unwrap();
        let encoded = [BASE64.encode(user_data), BASE64.encode(gzip.finish().unwrap())];
        self.forbid("user-data", made["token"].as_str().unwrap());
        self.forbid("user-data in Base64", &encoded[0][..200]);
        self.forbid("user-data in gzip", &encoded[1][..200]);
        site.compiler().submit(facts("encoded", 0, json!({ "ec2_userdata": user_data, "boot": encoded }))).await;
    }

    /// Sends tokens where they do not belong in requests, so that errors, the audit log and the log might quote them.
    pub async fn in_requests(&mut self, site: &Site) {
        let token = format!("thw_{}", thenward_services::secret::generate());
        self.forbid("a token in a request", &token[4..]);
        let viewer = site.token("refused", json!({ "access": "viewer" })).await.0;
        let stranger = site.anonymous();
        let sign_in = viewer.form("sign-in", &[("name", &token), ("password", "wrong"), ("next", "/")]);
        viewer.send(sign_in).await;
        for answer in [
            site.api.get(&format!("nodes/{token}")).await.1,
            viewer.delete(&format!("users/{token}")).await.1,
            stranger.ask(&token, &request(&token, CsrOptions::default())).await.1.into(),
            site.api.post("notices", json!({ "instance": token, "state": "launched" })).await.1,
        ] {
            assert!(!answer.to_string().contains(&token), "{answer}");
        }
    }

    /// Plants by the ways that Puppet, Chef, a certificate request, an admin and our agent have.
    pub async fn by_every_way(&mut self, site: &Site) -> Agent {
        self.by_puppet(site).await;
        self.by_chef(site).await;
        self.by_certificate_request(site).await;
        let parameters = json!({ "db_password": self.password("a role's parameter", Audience::AnyOperator) });
        let class =
            json!({ "profile::db": { "api_key": self.password("a class's parameter", Audience::AnyOperator) } });
        site.define("roles/web", &json!({ "parameters": parameters, "classes": class }).to_string()).await;
        let parameters = json!({ "api_key": self.password("a trait's parameter", Audience::AnyOperator) });
        site.define("traits/pci", &json!({ "match": "name = 'web1'", "parameters": parameters }).to_string()).await;
        let agent = site.node_with("web1", &format!("motd={}", self.token("agent-fact"))).await;
        self.by_jobs(site).await;
        self.by_probe(site).await;
        agent
    }

    async fn by_puppet(&mut self, site: &Site) {
        let puppet = site.compiler();
        for (age, token, password) in [(9, "old-fact", "an old password"), (8, "puppet-fact", "a password fact")] {
            let credentials = json!({ "SecretAccessKey": self.password("a nested fact", Audience::Operators) });
            let values = json!({
                "motd": self.token(token),
                "db_password": self.password(password, Audience::Operators),
                "ec2_metadata": { "iam": credentials },
                "ec2_userdata": self.password("user-data as a fact", Audience::Operators),
            });
            puppet.submit(facts("db1", age, values)).await;
        }
        let title = self.token("resource-title");
        let parameters = json!({ "content": self.token("resource-parameter") });
        let resource = json!({ "type": "File", "title": title, "exported": true, "parameters": parameters });
        let end = json!({ "type": "File", "title": title });
        let edges = json!({ "edges": [{ "source": end, "target": end, "relationship": "before" }] });
        puppet.submit(with(catalog("db1", 7, json!([resource])), edges)).await;

        let at = minutes_ago(6);
        let event = json!({ "status": "success", "timestamp": at, "old_value": self.token("report-value") });
        let status = json!({ "resource_type": "File", "resource_title": title, "timestamp": at, "events": [event] });
        puppet.submit(report("db1", 6, json!({ "status": "changed", "resources": [status] }))).await;
        puppet.submit(report("db1", 4, failing(&self.token("report-log")))).await;
        let log = json!({ "level": "notice", "source": "File", "message": self.token("uploaded-diff") });
        let upload = json!({ "host": "db2", "time": at, "status": "changed", "logs": [log] });
        let uploaded = puppet.send(puppet.request(Method::POST, "/reports/upload").body(upload.to_string())).await;
        assert_eq!(uploaded.0, 200, "{uploaded:?}");
    }

    async fn by_chef(&mut self, site: &Site) {
        let mut run: Value = serde_json::from_str(CHEF_RUN).unwrap();
        let password = self.password("a Chef attribute", Audience::Operators);
        run["node"]["normal"] = json!({ "mysql": { "root_password": password }, "note": self.token("chef-attribute") });
        let token = site.api.post("chef-tokens", json!({})).await.1["token"].take();
        let chef = site.anonymous();
        let sending = chef.request(Method::POST, "/data-collector/v0/").body(run.to_string());
        assert_eq!(chef.send(sending.header("x-data-collector-token", token.as_str().unwrap())).await.0, 200);
    }

    /// One request is signed, and one goes on waiting with a token that is not known.
    async fn by_certificate_request(&mut self, site: &Site) {
        let project = self.token("extension");
        let key = format!("{}{}", self.prefix, thenward_services::secret::generate());
        self.forbid("a request's password", &key);
        let extensions = [(PROJECT, project.as_str()), (PRESHARED_KEY, key.as_str())];
        for name in ["signed", "waiting"] {
            let options = CsrOptions { token: Some(&key), extensions: &extensions, ..CsrOptions::default() };
            assert_eq!(site.anonymous().ask(name, &request(name, options)).await.0, 200);
        }
        site.api.approve("signed").await;
    }

    async fn by_jobs(&mut self, site: &Site) {
        let split = self.token("split-output");
        // A token that is already stored in two pieces is masked only as it is read, so only ingest gets a split one.
        let held_back = if self.prefix == super::FOREIGN_PREFIX { 0 } else { 30 };
        let (start, end) = split.split_at(split.len() - held_back);
        let message = format!("{} {}", self.token("task-error"), self.password("_error.msg", Audience::Operators));
        let result = json!({ "note": self.token("task-result"), "_error": { "msg": message } });
        let printed = self.password("a job's output", Audience::Operators);
        // The rest of the token is printed once the server has the start.
        let wait = "until [ -e go ] || [ ! -d \"$SITE\" ]; do sleep 0.05; done";
        let task = format!("printf '{printed} {start}' >&2; {wait}; echo {end} $PT_pin $PT_code >&2; echo '{result}'");
        site.task("leak", &task);
        let sensitive = json!({ "sensitive": true });
        site.write("tasks/leak.json", &json!({ "parameters": { "pin": sensitive, "code": sensitive } }).to_string());
        let offers_task = async || site.api.ok("tasks").await.to_string().contains("sensitive").then_some(());
        until("the agent offers the task", offers_task).await;

        let literal = self.password("a sensitive literal", Audience::AnyOperator);
        let call = json!({ "task": "leak", "with": { "pin": "{{ parameters.pin }}", "code": literal } });
        let workflow = json!({
            "parameters": { "pin": {}, "db_password": {}, "note": {} },
            "steps": { "it": { "nodes": "name = 'web1'", "do": call, "trust_claims": true } },
        });
        site.api.save("leak", &workflow.to_string()).await;
        let parameters = json!({
            "note": self.token("plain-parameter"),
            "pin": self.password("a sensitive parameter", Audience::Nobody),
            "db_password": self.password("an execution's parameter", Audience::AnyOperator),
        });
        let execution = site.api.start_saved("leak", json!({ "parameters": parameters })).await;
        until("the start is stored", async || {
            site.api.jobs(&execution).await.first()?;
            site.api.output(&execution, 0).await.contains("split-output").then_some(())
        })
        .await;
        site.touch("go");
        site.api.until_state(&execution, "failed").await;
    }

    async fn by_probe(&mut self, site: &Site) {
        let message = format!("{} {}", self.token("probe"), self.password("a probe's message", Audience::Operators));
        site.script("tasks/check_leak", &format!("echo 'CRITICAL {message}'; exit 2"));
        site.define("checks/leak", "nodes: name = 'web1'\ncheck: { nagios: check_leak }\ninterval: 1s\nfails: 1").await;
        site.api.until_events("check.failing", 1).await;
    }
}
