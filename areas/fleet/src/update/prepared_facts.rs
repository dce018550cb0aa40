//! Parses, compares and compresses a node's facts, before the writer lock is taken.

use std::borrow::Cow;

use thenward_core::{Error, Result};
use thenward_model::JsonObject;
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::text::shorten;
use thenward_model::executions::workflow::as_text;
use thenward_model::fleet::fact_blocklist::FactBlocklist;
use thenward_model::fleet::facts::{FactChange, Facts};
use thenward_model::fleet::selector::FactPath;
use thenward_store::{NewFacts, Packed};
use thenward_wire::mask;

use super::bounds::{MAX_TEXT_CHARS, bounded_text};

/// Where a certificate, Facter, Ohai and our own agent put a machine's id: a fact, and a JSON pointer into it.
const INSTANCE_ID_FACTS: [(&str, &str); 4] = [
    ("trusted", "/extensions/pp_instance_id"),
    ("ec2_metadata", "/instance-id"),
    ("ec2", "/instance_id"),
    ("instance_id", ""),
];

/// A node's facts, ready to be stored, with how they differ from the ones before.
pub struct PreparedFacts {
    pub(super) json: String,
    /// The name in the certificate that the compiler saw.
    pub(crate) certificate_name: Option<String>,
    /// The machine's id at its cloud.
    pub(super) instance: Option<String>,
    /// An event for each watched fact that has changed.
    pub(super) watched_changes: Vec<NewEvent>,
    pub(super) stored: NewFacts,
    pub(super) changes: Option<Packed<Vec<FactChange>>>,
}

impl PreparedFacts {
    /// Without `earlier` facts to compare with, nothing counts as changed.
    pub(crate) fn new(
        node: &str,
        json: String,
        earlier: Option<Packed<JsonObject>>,
        watched: &[FactPath],
        blocklist: &FactBlocklist,
    ) -> Result<Self> {
        let json = match blocklist.remove_from(&json).map_err(Error::internal)? {
            Cow::Owned(allowed) => allowed,
            Cow::Borrowed(_) => json,
        };
        let facts = Facts::parse_top_level(&json).map_err(Error::internal)?;
        let mut changes = Vec::new();
        let mut watched_changes = Vec::new();
        if let Some(earlier) = earlier {
            // The stored facts may not have been scrubbed yet, and the history must not get their old values.
            let earlier_json = earlier.json()?;
            let earlier_json = mask::json(&earlier_json);
            let earlier_json = blocklist.remove_from(&earlier_json).map_err(Error::internal)?;
            let earlier = Facts::parse_top_level(&earlier_json).map_err(Error::internal)?;
            changes = facts.changes_since(&earlier);
            watched_changes.extend(watched.iter().filter_map(|path| change_event(node, path, &earlier, &facts)));
        }
        Ok(Self {
            certificate_name: bounded_text(certificate_name(&facts)),
            instance: bounded_text(instance_id(&facts)),
            watched_changes,
            stored: NewFacts::new(&json, &facts),
            changes: (!changes.is_empty()).then(|| Packed::new(&changes)),
            json,
        })
    }
}

fn certificate_name(facts: &Facts<'_>) -> Option<String> {
    let trusted = facts.get("trusted").filter(|trusted| trusted["authenticated"] == "remote")?;
    trusted["certname"].as_str().map(str::to_owned)
}

fn instance_id(facts: &Facts<'_>) -> Option<String> {
    INSTANCE_ID_FACTS.into_iter().find_map(|(name, pointer)| {
        let fact = facts.get(name)?;
        let id = fact.pointer(pointer)?.as_str()?.trim();
        (!id.is_empty()).then(|| id.to_owned())
    })
}

/// A `fact.changed` event, if the value at `path` differs between the two sets of facts.
fn change_event(node: &str, path: &FactPath, before: &Facts<'_>, after: &Facts<'_>) -> Option<NewEvent> {
    let from = path.pick(before);
    let to = path.pick(after);
    if from == to {
        return None;
    }
    let from = shorten(&as_text(&from.unwrap_or_default()), MAX_TEXT_CHARS);
    let to = shorten(&as_text(&to.unwrap_or_default()), MAX_TEXT_CHARS);
    let event = NewEvent::new(EventKind::FactChanged, format!("On {node}, {path} changed from “{from}” to “{to}”"));
    Some(event.with("fact", path.to_string()).with("from", from).with("to", to))
}
