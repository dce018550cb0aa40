//! Reads the messages that Chef's data collector sends. Almost any field may be missing or null.

mod os;

use std::collections::BTreeMap;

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
use crate::{Content, Envelope, Malformed, ReportedRun, Submission, chef_inventory};

/// The size limit of a message, which is eight times what Chef Automate accepts.
pub const MAX_BYTES: usize = 32 << 20;
/// Chef reports a run that asks for a reboot a second time, as having failed with this exception.
const REBOOT_EXCEPTION: &str = "Chef::Exceptions::Reboot";

/// A message from the data collector.
#[derive(Debug)]
pub enum Message {
    /// A run has started on the node.
    Start { node: String },
    /// A run has ended. `submissions` has the node's facts and resources, if the run got that far, and then the run.
    End { node: String, submissions: Vec<Submission> },
    /// A message that Thenward does not use, such as a compliance report or a ping from the liveness agent.
    Other,
}

/// The fields that say what kind of message this is. Messages about runs have `message_type`, and others have
/// `type` or `event_type`.
#[derive(Deserialize)]
struct MessageKind {
    message_type: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
    event_type: Option<String>,
}

/// The body of a `run_start` message.
#[derive(Deserialize)]
struct RawStart {
    #[serde(deserialize_with = "lower_case")]
    node_name: String,
}

/// The body of a `run_converge` message, which Chef sends when a run ends.
#[derive(Deserialize)]
struct RawEnd {
    #[serde(deserialize_with = "lower_case")]
    node_name: String,
    run_id: Option<String>,
    /// Chef's id for the machine.
    entity_uuid: Option<String>,
    status: Status,
    start_time: Option<DateTime<Utc>>,
    end_time: Option<DateTime<Utc>>,
    policy_name: Option<String>,
    policy_group: Option<String>,
    error: Option<RawError>,
    total_resource_count: Option<u32>,
    updated_resource_count: Option<u32>,
    /// The node object, which holds the run list and the attributes at each level of precedence.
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

/// What a run did to one resource.
#[derive(Default, Deserialize)]
#[serde(default)]
struct RawResource {
    #[serde(rename = "type")]
    kind: Value,
    name: Value,
    /// The action that was run, such as `create`.
    result: Value,
    status: Option<String>,
    before: Value,
    after: Value,
    /// The diff of a file's content, with its line breaks written as `\n`.
    delta: Option<String>,
    /// The time that the action took, in milliseconds.
    duration: Value,
    cookbook_name: Option<String>,
    recipe_name: Option<String>,
    error_message: Option<String>,
}

/// Reads one message. `now` is the end time of a run that gives none.
pub fn read(body: &[u8], now: DateTime<Utc>) -> Result<Message, Malformed> {
    let body = json::repair_and_mask(body);
    let MessageKind { message_type, kind, event_type } = json::read(&body, "")?;
    match message_type.as_deref() {
        Some("run_start") => Ok(Message::Start { node: json::read::<RawStart>(&body, "")?.node_name }),
        Some("run_converge") => Ok(json::read::<RawEnd>(&body, "")?.into_message(now)),
        None if kind.is_none() && event_type.is_none() => {
            Err(Malformed("In the body: missing field `message_type`".into()))
        }
        _ => Ok(Message::Other),
    }
}

/// Finds the name of the node that sent a message, given only the first bytes of the message.
pub fn sender(start: &[u8]) -> Option<String> {
    let start = thenward_files::decode_lossy(start);
    let value_after = |text: &'_ str, key: &str| {
        let rest = text.split_once(&format!("\"{key}\""))?.1.trim_start().strip_prefix(':')?;
        serde_json::Deserializer::from_str(rest).into_iter::<String>().next()?.ok()
    };
    // `node_name` comes after the node object, which may be most of the message, so the object's `name` is tried too.
    let name = value_after(&start, "node_name").or_else(|| value_after(start.split_once("\"node\":")?.1, "name"))?;
    Some(name.to_ascii_lowercase())
}

/// Reads a node's name. Chef keeps a host name's capitals, and certificates and our agent have it in lower case.
fn lower_case<'de, D: serde::Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    Ok(String::deserialize(from)?.to_ascii_lowercase())
}

impl RawEnd {
    fn into_message(mut self, now: DateTime<Utc>) -> Message {
        let text = |value: Option<&Value>| value.and_then(Value::as_str).map(str::to_owned);
        let environment = self.policy_group.clone().or_else(|| text(self.node.get("chef_environment")));
        let ohai = self.node.get("automatic").unwrap_or(&Value::Null);
        let packages = Some(chef_inventory::packages(ohai));
        let resources = self.resources.iter().map(|resource| (as_text(&resource.kind), as_text(&resource.name)));
        let catalog = chef_inventory::catalog(ohai, resources);
        let facts = self.take_facts();
        let finished_at = self.end_time.unwrap_or(now);
        let content = self.take_content(finished_at);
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
                pending: 0,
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
        let mut submissions = Vec::new();
        if let Some(facts) = facts {
            let json = Value::from(facts).to_string();
            submissions.push(submission(self.start_time, Content::Facts { json, packages }));
            submissions.push(submission(self.start_time, Content::Catalog(Box::new(catalog))));
        }
        submissions.push(submission(None, Content::Run(Box::new(run))));
        Message::End { submissions, node: self.node_name }
    }

    /// Returns the error message of a failed run. A request for a reboot does not count as a failure.
    fn failure(&self) -> Option<&str> {
        let is_reboot = self.error.as_ref().is_some_and(|error| error.class.as_deref() == Some(REBOOT_EXCEPTION));
        let message = self.error.as_ref().and_then(|error| error.message.as_deref().or(error.class.as_deref()));
        (self.status == Status::Failure && !is_reboot).then(|| message.unwrap_or("The run failed and gave no error"))
    }

    /// Takes the node's attributes, merged as a recipe sees them.
    ///
    /// Returns `None` if Ohai gave no attributes, or if the run failed before any resource, since the attributes may
    /// then be stale.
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
        // Trusted facts may come only from a compiler, never from the node itself.
        facts.remove("trusted");
        os::restructure(&mut facts);
        let run_list = self.node.get("run_list").and_then(Value::as_array).into_iter().flatten();
        let mut roles = run_list.filter_map(|item| item.as_str()?.strip_prefix("role[")?.strip_suffix(']'));
        if let Some(role) = self.policy_name.as_deref().or_else(|| roles.rfind(|role| *role != BASE)) {
            facts.entry("role").or_insert(role.into());
        }
        Some(facts)
    }

    /// Takes the run's events, logs and metrics. Chef gives them no times, so each event and log line is dated `at`.
    fn take_content(&mut self, at: DateTime<Utc>) -> RunContent {
        let line = |level: &str, message: String| LogLine {
            level: level.into(),
            source: "Chef".into(),
            message,
            time: at.to_rfc3339(),
            ..LogLine::default()
        };
        let warnings = self.deprecations.iter().map(|warning| line("warning", as_text(&warning["message"])));
        let error = self.failure().map(|message| line("err", message.into()));
        let logs = warnings.chain(error).collect();
        let metrics = self.time_metrics();
        let resources = self.resources.iter_mut().map(std::mem::take);
        let events = resources.filter_map(|resource| resource.into_event(at)).collect();
        RunContent { events, logs, metrics }
    }

    /// Returns the seconds that the run spent on each type of resource.
    fn time_metrics(&self) -> Vec<Metric> {
        let mut milliseconds_by_type = BTreeMap::<String, f64>::new();
        for resource in &self.resources {
            let milliseconds = as_text(&resource.duration).parse().unwrap_or(0.0);
            *milliseconds_by_type.entry(as_text(&resource.kind)).or_default() += milliseconds;
        }
        let to_metric = |(name, milliseconds): (String, f64)| {
            let seconds = serde_json::Number::from_f64(milliseconds / 1000.0)?;
            Some(Metric { category: "time".into(), name, value: seconds })
        };
        milliseconds_by_type.into_iter().filter_map(to_metric).collect()
    }
}

impl RawResource {
    /// Returns the resource's event, or `None` if Puppet would have reported no event for it.
    fn into_event(self, at: DateTime<Utc>) -> Option<ResourceEvent> {
        // Chef's `skipped` means that a guard such as `not_if` stopped the action, which Puppet would not report.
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

/// Merges `stronger` into `weaker`. Objects are merged key by key, and any other value is replaced.
fn merge(weaker: &mut JsonObject, stronger: JsonObject) {
    for (key, value) in stronger {
        match (weaker.get_mut(&key), value) {
            (Some(Value::Object(inner)), Value::Object(value)) => merge(inner, value),
            (_, value) => {
                weaker.insert(key, value);
            }
        }
    }
}
