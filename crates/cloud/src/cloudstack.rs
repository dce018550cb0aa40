//! Apache CloudStack. It takes no tags at creation, so a mark is the machine's name there.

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

/// As Java's `URLEncoder` has it, which is what the server signs with.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_').remove(b'*');
const PAGE: usize = 500;
const LONGEST_JOB: Duration = Duration::from_secs(1800);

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

pub struct CloudStack {
    http: reqwest::Client,
    endpoint: Url,
    secrets: Secrets,
    templates: Templates<Template>,
}

impl CloudStack {
    pub fn new(endpoint: &str, secrets: Secrets, templates: Templates<Template>) -> Result<Self> {
        secrets.need("CLOUDSTACK_KEY").and(secrets.need("CLOUDSTACK_SECRET"))?;
        Ok(Self { http: http::client()?, endpoint: http::url(endpoint)?, secrets, templates })
    }

    async fn call(&self, command: &str, fields: &[(&str, &str)]) -> Result<Value, Failure> {
        http::patiently(|| async {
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
            // By POST, which has room for the user-data.
            let response = self.http.post(self.endpoint.clone()).form(&fields).send().await?;
            let status = response.status();
            let answer: Value = serde_json::from_slice(&http::body(response).await?).unwrap_or_default();
            match answer.as_object().and_then(|answer| answer.values().next()) {
                Some(answer) if status.is_success() && answer.get("errorcode").is_none() => Ok(answer.clone()),
                answer => Err(failure(status, answer.unwrap_or_default())),
            }
        })
        .await
    }

    async fn job(&self, command: &str, fields: &[(&str, &str)]) -> Result<Value, Failure> {
        let id = as_text(&self.call(command, fields).await?["jobid"]);
        let started = tokio::time::Instant::now();
        let mut pause = Duration::from_millis(250);
        while started.elapsed() < LONGEST_JOB {
            tokio::time::sleep(pause).await;
            // The job goes on, whatever becomes of this question.
            let job = self
                .call("queryAsyncJobResult", &[("jobid", &id)])
                .await
                .map_err(|why| Failure::Unknown(why.to_string()))?;
            match job["jobstatus"].as_u64() {
                Some(1) => return Ok(job["jobresult"].clone()),
                Some(2) => return Err(Failure::Refused(failure(StatusCode::OK, &job["jobresult"]).to_string())),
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
        let made = instance(&self.job("deployVirtualMachine", &fields).await?["virtualmachine"]);
        made.ok_or(Failure::Unknown("CloudStack named no machine".into()))
    }

    async fn list(&self) -> Result<Vec<Instance>, Failure> {
        let mut all = Vec::new();
        for page in 1..http::MAX_PAGES {
            let fields = [("keyword", MARK_PREFIX), ("page", &page.to_string()), ("pagesize", &PAGE.to_string())];
            let answer = self.call("listVirtualMachines", &fields).await?;
            let machines = answer["virtualmachine"].as_array().map_or(&[][..], Vec::as_slice);
            all.extend(machines.iter().filter_map(instance));
            if machines.len() < PAGE {
                return Ok(all);
            }
        }
        Err(Failure::Unknown("CloudStack's list has no end".into()))
    }

    async fn destroy(&self, instance: &Instance) -> Result<(), Failure> {
        // Without `expunge`, which only an admin may ask for by default.
        match self.job("destroyVirtualMachine", &[("id", &instance.id)]).await {
            Err(Failure::Refused(_)) if self.list().await?.iter().all(|listed| listed.id != instance.id) => Ok(()),
            ended => ended.map(drop),
        }
    }
}

/// Names are sorted as they are, and only then put into lower case.
pub fn signature(fields: &BTreeMap<&str, &str>, secret: &str) -> String {
    let pairs: Vec<_> =
        fields.iter().map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, ESCAPED))).collect();
    let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, secret.as_bytes());
    BASE64.encode(hmac::sign(&key, pairs.join("&").to_ascii_lowercase().as_bytes()))
}

fn instance(machine: &Value) -> Option<Instance> {
    let mark = machine["name"].as_str().filter(|name| name.starts_with(MARK_PREFIX))?;
    let state = machine["state"].as_str()?;
    (!matches!(state, "Destroyed" | "Expunging")).then(|| Instance {
        id: as_text(&machine["id"]),
        mark: mark.to_owned(),
        address: machine["nic"][0]["ipaddress"].as_str().map(str::to_owned),
        fault: (state == "Error").then(|| "CloudStack could not start it".into()),
    })
}

fn failure(status: StatusCode, answer: &Value) -> Failure {
    let code = answer["errorcode"].as_u64().unwrap_or(status.as_u16().into());
    let words = format!("CloudStack answered {code}. {}", answer["errortext"].as_str().unwrap_or_default());
    // Its own codes from 531 are for limits and capacity.
    let status = if (531..540).contains(&code) { StatusCode::FORBIDDEN } else { status };
    http::failure(if status.is_success() { StatusCode::BAD_GATEWAY } else { status }, words)
}
