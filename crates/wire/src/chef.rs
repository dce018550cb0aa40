//! The messages that Chef's data collector sends. Any field but a few may be missing or null.

use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde_json::Value;
use thenward_model::JsonObject;
use thenward_model::core::text::shorten;
use thenward_model::executions::workflow::as_text;
use thenward_model::fleet::report::{EventStatus, LogLine, Metric, ResourceEvent, RunContent};
use thenward_model::fleet::role::BASE;
use thenward_model::fleet::run::{Report, ResourceCounts, RunState};

use crate::json::{self, or_default};
use crate::puppet_run::MAX_MESSAGE_CHARS;
use crate::{Content, Envelope, Malformed, ReportedRun, Submission};

/// Eight times what Chef Automate takes.
pub const MAX_BYTES: usize = 32 << 20;
/// A run that asks for a reboot is reported a second time, as failing with this.
const REBOOT: &str = "Chef::Exceptions::Reboot";

#[derive(Debug)]
pub enum Message {
    Start {
        node: String,
    },
    /// The node's facts, if the run got as far as having any, and then the run.
    End {
        node: String,
        submissions: Vec<Submission>,
    },
    /// Such as a compliance report.
    Other,
}

#[derive(Deserialize)]
struct Kind {
    message_type: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
}

#[derive(Deserialize)]
struct RawStart {
    node_name: String,
}

#[derive(Deserialize)]
struct RawEnd {
    node_name: String,
    run_id: Option<String>,
    entity_uuid: Option<String>,
    status: Status,
    start_time: Option<DateTime<Utc>>,
    end_time: Option<DateTime<Utc>>,
    policy_name: Option<String>,
    policy_group: Option<String>,
    error: Option<RawError>,
    total_resource_count: Option<u32>,
    updated_resource_count: Option<u32>,
    #[serde(default, deserialize_with = "or_default")]
    node: JsonObject,
    #[serde(default, deserialize_with = "or_default")]
    resources: Vec<RawResource>,
    #[serde(default, deserialize_with = "or_default")]
    deprecations: Vec<Value>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Status {
    Success,
    Failure,
}

#[derive(Deserialize)]
struct RawError {
    class: Option<String>,
    message: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawResource {
    #[serde(rename = "type")]
    kind: Value,
    name: Value,
    /// The action.
    result: Value,
    status: Option<String>,
    before: Value,
    after: Value,
    delta: Option<String>,
    duration: Value,
    cookbook_name: Option<String>,
    recipe_name: Option<String>,
    error_message: Option<String>,
}

pub fn read(body: &[u8], now: DateTime<Utc>) -> Result<Message, Malformed> {
    let body = json::repair(body);
    let Kind { message_type, kind } = json::read(&body, "")?;
    match message_type.as_deref() {
        Some("run_start") => Ok(Message::Start { node: json::read::<RawStart>(&body, "")?.node_name }),
        Some("run_converge") => Ok(json::read::<RawEnd>(&body, "")?.message(now)),
        None if kind.is_none() => Err(Malformed("In the body: missing field `message_type`".into())),
        _ => Ok(Message::Other),
    }
}

/// The node that a message is from, going by its beginning alone.
pub fn sender(start: &[u8]) -> Option<String> {
    let start = thenward_files::decode_lossy(start);
    let value_after = |text: &'_ str, key: &str| {
        let rest = text.split_once(&format!("\"{key}\""))?.1.trim_start().strip_prefix(':')?;
        serde_json::Deserializer::from_str(rest).into_iter::<String>().next()?.ok()
    };
    // `node_name` comes after the node, which may be the bulk of it.
    value_after(&start, "node_name").or_else(|| value_after(start.split_once("\"node\":")?.1, "name"))
}

impl RawEnd {
    fn message(mut self, now: DateTime<Utc>) -> Message {
        let text = |value: Option<&Value>| value.and_then(Value::as_str).map(str::to_owned);
        let environment = self.policy_group.clone().or_else(|| text(self.node.get("chef_environment")));
        let facts = self.take_facts();
        let finished_at = self.end_time.unwrap_or(now);
        let content = self.content(finished_at);
        let count = |status| content.events.iter().filter(|event| event.status == status).count() as u32;
        let changed = self.updated_resource_count.unwrap_or(count(EventStatus::Success));
        let message = self.failure().map(|message| shorten(message.trim(), MAX_MESSAGE_CHARS));
        let state = match message {
            Some(_) => RunState::Failed,
            None if changed > 0 => RunState::Changed,
            None => RunState::Unchanged,
        };
        let total = self.total_resource_count.unwrap_or(self.resources.len() as u32);
        let report = Report {
            environment: environment.clone(),
            code_version: text(facts.as_ref().and_then(|facts| facts.get("policy_revision"))),
            message,
            resources: Some(ResourceCounts {
                total,
                changed,
                failed: count(EventStatus::Failure),
                skipped: count(EventStatus::Skipped),
            }),
            uuid: self.run_id,
            ..Report::bare(state, self.start_time.unwrap_or(finished_at), finished_at)
        };
        let code_scope = self.policy_group.zip(self.policy_name).map(|(group, policy)| format!("{group}/{policy}"));
        let run = ReportedRun { report, content, header: None, code_scope, machine: self.entity_uuid };
        let submission = |produced_at, content| {
            let envelope = Envelope { environment: environment.clone(), produced_at, ..Envelope::default() };
            Submission { node: self.node_name.clone(), envelope, content }
        };
        let facts = facts.map(|facts| submission(self.start_time, Content::Facts(Value::from(facts).to_string())));
        let submissions = facts.into_iter().chain([submission(None, Content::Run(Box::new(run)))]).collect();
        Message::End { submissions, node: self.node_name }
    }

    fn failure(&self) -> Option<&str> {
        let is_reboot = self.error.as_ref().is_some_and(|error| error.class.as_deref() == Some(REBOOT));
        let message = self.error.as_ref().and_then(|error| error.message.as_deref().or(error.class.as_deref()));
        (self.status == Status::Failure && !is_reboot).then(|| message.unwrap_or("The run failed and gave no error"))
    }

    /// The attributes, merged as a recipe sees them. A run that failed before any resource may have stale ones.
    fn take_facts(&mut self) -> Option<JsonObject> {
        let has_ohai = self.node.get("automatic").and_then(Value::as_object).is_some_and(|facts| !facts.is_empty());
        if !has_ohai || (self.status == Status::Failure && self.resources.is_empty()) {
            return None;
        }
        let mut facts = JsonObject::new();
        for level in ["default", "normal", "override", "automatic"] {
            if let Some(Value::Object(attributes)) = self.node.remove(level) {
                merge(&mut facts, attributes);
            }
        }
        // Only a compiler may vouch for anything.
        facts.remove("trusted");
        let run_list = self.node.get("run_list").and_then(Value::as_array).into_iter().flatten();
        let mut roles = run_list.filter_map(|item| item.as_str()?.strip_prefix("role[")?.strip_suffix(']'));
        if let Some(role) = self.policy_name.as_deref().or_else(|| roles.rfind(|role| *role != BASE)) {
            facts.entry("role").or_insert(role.into());
        }
        Some(facts)
    }

    fn content(&mut self, at: DateTime<Utc>) -> RunContent {
        let line = |level: &str, message: String| LogLine {
            level: level.into(),
            source: "Chef".into(),
            message,
            time: at.to_rfc3339(),
            ..LogLine::default()
        };
        let warnings = self.deprecations.iter().map(|warning| line("warning", as_text(&warning["message"])));
        let logs = warnings.chain(self.failure().map(|message| line("err", message.into()))).collect();
        let mut milliseconds = std::collections::BTreeMap::<_, f64>::new();
        for resource in &self.resources {
            *milliseconds.entry(as_text(&resource.kind)).or_default() +=
                as_text(&resource.duration).parse().unwrap_or(0.0);
        }
        let metric = |(name, total): (_, f64)| {
            Some(Metric { category: "time".into(), name, value: serde_json::Number::from_f64(total / 1000.0)? })
        };
        let events = self.resources.iter_mut().filter_map(|resource| std::mem::take(resource).event(at)).collect();
        RunContent { events, logs, metrics: milliseconds.into_iter().filter_map(metric).collect() }
    }
}

impl RawResource {
    fn event(self, at: DateTime<Utc>) -> Option<ResourceEvent> {
        // Chef's own `skipped` is a guard doing its job, which Puppet would not report.
        let status = match self.status.as_deref()? {
            "updated" => EventStatus::Success,
            "failed" => EventStatus::Failure,
            "unprocessed" => EventStatus::Skipped,
            _ => return None,
        };
        Some(ResourceEvent {
            property: Some(as_text(&self.result)),
            old_value: self.before,
            new_value: self.after,
            message: self.error_message,
            diff: self.delta.filter(|delta| !delta.is_empty()).map(|delta| delta.replace("\\n", "\n")),
            file: self.cookbook_name.zip(self.recipe_name).map(|(cookbook, recipe)| format!("{cookbook}::{recipe}")),
            ..ResourceEvent::bare(&as_text(&self.kind), &as_text(&self.name), status, at)
        })
    }
}

fn merge(weaker: &mut JsonObject, stronger: JsonObject) {
    for (key, value) in stronger {
        match (weaker.get_mut(&key), value) {
            (Some(Value::Object(inner)), Value::Object(value)) => merge(inner, value),
            (_, value) => drop(weaker.insert(key, value)),
        }
    }
}
