//! The provider for Apache CloudStack.
//!
//! CloudStack accepts no tags when it creates a machine, so the machine's [mark](Order::mark) is used as its name
//! there.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{StatusCode, Url};
use ring::hmac;
use serde::Deserialize;
use serde_json::Value;
use thenward_model::executions::workflow::as_text;
use thenward_model::machines::machine::MARK_PREFIX;

use crate::provider::{Failure, Instance, Order, Provider, Secrets, Templates};
use crate::{Result, http};

/// The characters that Java's `URLEncoder` escapes. The server uses that encoder when it checks a signature.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_').remove(b'*');
const PAGE_SIZE: usize = 500;
/// How long to wait for an asynchronous job to end.
const JOB_TIMEOUT: Duration = Duration::from_secs(1800);
/// The `jobstatus` of a job that has succeeded.
const JOB_SUCCEEDED: u64 = 1;
/// The `jobstatus` of a job that has failed.
const JOB_FAILED: u64 = 2;

/// The settings of a new machine. The zone, service offering, template and networks are given by their ids.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Template {
    zone: String,
    offering: String,
    template: String,
    #[serde(default)]
    networks: Vec<String>,
    key_name: Option<String>,
}

/// A client of one CloudStack API.
pub struct CloudStack {
    http: reqwest::Client,
    endpoint: Url,
    secrets: Secrets,
    templates: Templates<Template>,
}

impl CloudStack {
    /// Makes a client. It fails at once if the API key or its secret is missing.
    pub fn new(endpoint: &str, secrets: Secrets, templates: Templates<Template>) -> Result<Self> {
        secrets.need("CLOUDSTACK_KEY").and(secrets.need("CLOUDSTACK_SECRET"))?;
        Ok(Self { http: http::client()?, endpoint: http::url(endpoint)?, secrets, templates })
    }

    /// Sends a command, retrying while it is throttled, and returns the content of the answer.
    async fn call(&self, command: &str, fields: &[(&str, &str)]) -> Result<Value, Failure> {
        http::retry_while_throttled(|| self.call_once(command, fields)).await
    }

    async fn call_once(&self, command: &str, fields: &[(&str, &str)]) -> Result<Value, Failure> {
        let expires = (chrono::Utc::now() + chrono::TimeDelta::minutes(10)).format("%FT%T%z").to_string();
        let key = self.secrets.need("CLOUDSTACK_KEY")?;
        let secret = self.secrets.need("CLOUDSTACK_SECRET")?;
        let common = [
            ("command", command),
            ("apiKey", &key),
            ("response", "json"),
            ("signatureVersion", "3"),
            ("expires", &expires),
        ];
        let mut fields: BTreeMap<_, _> = fields.iter().copied().chain(common).collect();
        let signature = signature(&fields, &secret);
        fields.insert("signature", &signature);
        // The request is a POST, because the user-data may not fit in a URL.
        let response = self.http.post(self.endpoint.clone()).form(&fields).send().await?;
        let status = response.status();
        let answer: Value = serde_json::from_slice(&http::read_body(response).await?).unwrap_or_default();
        // The content is under the answer's only key, which is named after the command.
        match answer.as_object().and_then(|answer| answer.values().next()) {
            Some(content) if status.is_success() && content.get("errorcode").is_none() => Ok(content.clone()),
            content => Err(failure(status, content.unwrap_or_default())),
        }
    }

    /// Sends a command that starts an asynchronous job, polls until the job ends, and returns its result.
    async fn run_job(&self, command: &str, fields: &[(&str, &str)]) -> Result<Value, Failure> {
        let id = as_text(&self.call(command, fields).await?["jobid"]);
        let started = tokio::time::Instant::now();
        let mut pause = Duration::from_millis(250);
        while started.elapsed() < JOB_TIMEOUT {
            tokio::time::sleep(pause).await;
            // The job goes on even if this poll fails, so any failure here leaves its outcome unknown.
            let job = self
                .call("queryAsyncJobResult", &[("jobid", &id)])
                .await
                .map_err(|why| Failure::Unknown(why.to_string()))?;
            match job["jobstatus"].as_u64() {
                Some(JOB_SUCCEEDED) => return Ok(job["jobresult"].clone()),
                Some(JOB_FAILED) => {
                    return Err(Failure::Refused(failure(StatusCode::OK, &job["jobresult"]).to_string()));
                }
                _ => pause = Duration::from_secs(5).min(pause * 2),
            }
        }
        Err(Failure::Unknown(format!("CloudStack's job {id} has not ended")))
    }
}

#[async_trait::async_trait]
impl Provider for CloudStack {
    async fn create(&self, order: &Order) -> Result<Instance, Failure> {
        let template = self.templates.of(&order.role);
        let user_data = BASE64.encode(&order.user_data);
        let networks = template.networks.join(",");
        let mut fields = vec![
            ("zoneid", &*template.zone),
            ("serviceofferingid", &template.offering),
            ("templateid", &template.template),
            ("name", &order.mark),
            ("displayname", &order.name),
            ("userdata", &user_data),
            ("networkids", &networks),
            ("keypair", template.key_name.as_deref().unwrap_or_default()),
        ];
        fields.retain(|(_, value)| !value.is_empty());
        let result = self.run_job("deployVirtualMachine", &fields).await?;
        read_instance(&result["virtualmachine"])
            .ok_or(Failure::Unknown("CloudStack's response has no machine id".into()))
    }

    async fn list(&self) -> Result<Vec<Instance>, Failure> {
        let mut all = Vec::new();
        for page in 1..http::MAX_PAGES {
            let fields = [("keyword", MARK_PREFIX), ("page", &page.to_string()), ("pagesize", &PAGE_SIZE.to_string())];
            let answer = self.call("listVirtualMachines", &fields).await?;
            let machines = answer["virtualmachine"].as_array().map(Vec::as_slice).unwrap_or_default();
            all.extend(machines.iter().filter_map(read_instance));
            if machines.len() < PAGE_SIZE {
                return Ok(all);
            }
        }
        Err(Failure::Unknown("CloudStack's list of machines has too many pages".into()))
    }

    async fn destroy(&self, instance: &Instance) -> Result<(), Failure> {
        // The machine is not expunged, because by default only an admin may ask for that.
        match self.run_job("destroyVirtualMachine", &[("id", &instance.id)]).await {
            Ok(_) => Ok(()),
            // A refusal is no failure if the machine is already gone.
            Err(Failure::Refused(_)) if self.list().await?.iter().all(|listed| listed.id != instance.id) => Ok(()),
            Err(failure) => Err(failure),
        }
    }
}

/// Signs a request's fields. CloudStack sorts the names in their own letter case, and only then puts the text in lower
/// case.
pub fn signature(fields: &BTreeMap<&str, &str>, secret: &str) -> String {
    let pairs: Vec<_> =
        fields.iter().map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, ESCAPED))).collect();
    let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, secret.as_bytes());
    BASE64.encode(hmac::sign(&key, pairs.join("&").to_ascii_lowercase().as_bytes()))
}

/// Converts a machine in an answer. Returns `None` if it has no mark, or has been destroyed.
fn read_instance(machine: &Value) -> Option<Instance> {
    let mark = machine["name"].as_str().filter(|name| name.starts_with(MARK_PREFIX))?;
    let state = machine["state"].as_str()?;
    (!matches!(state, "Destroyed" | "Expunging")).then(|| Instance {
        id: as_text(&machine["id"]),
        mark: mark.to_owned(),
        address: machine["nic"][0]["ipaddress"].as_str().map(str::to_owned),
        fault: (state == "Error").then(|| "CloudStack could not start the machine".into()),
    })
}

/// Classifies an error answer. An error that comes with a successful HTTP status counts as a fault of the server.
fn failure(status: StatusCode, answer: &Value) -> Failure {
    let code = answer["errorcode"].as_u64().unwrap_or(status.as_u16().into());
    let message = format!("CloudStack answered {code}. {}", answer["errortext"].as_str().unwrap_or_default());
    // CloudStack's own codes from 531 report limits and lack of capacity, so they are refusals.
    let status = if (531..540).contains(&code) {
        StatusCode::FORBIDDEN
    } else if status.is_success() {
        StatusCode::BAD_GATEWAY
    } else {
        status
    };
    http::failure(status, message)
}
