//! The actions and checks that an agent can do, which it lists in its `Hello`.

use std::collections::BTreeSet;
use std::fmt;

use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::executions::workflow::{Action, ActionKind, CheckKind, Reboot};

/// What an agent of release 0.1.0 can do. That release sends no capabilities, so this list must never grow.
const FIRST_RELEASE_CAPABILITIES: [&str; 16] = [
    "converge",
    "task",
    "service",
    "reboot",
    "disable",
    "enable",
    "renew",
    "refresh-crl",
    "bootstrap",
    "ready",
    "gone",
    "check:tcp",
    "check:http",
    "check:service",
    "check:task",
    "check:nagios",
];

/// An agent with this capability fails a converge that cannot run in the environment that its step names.
const STRICT_ENVIRONMENT: &str = "converge:environment";
const REBOOT_IF_NEEDED: &str = "reboot:if_needed";

/// A set of names of actions and checks, written in JSON as a list.
///
/// The set keeps only names that this release knows. A newer agent's list is therefore accepted, and no list can make
/// the set larger than [`Capabilities::current`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Capabilities(BTreeSet<&'static str>);

impl Capabilities {
    /// Returns everything that this release can do.
    pub fn current() -> Self {
        Self(known_names().collect())
    }

    /// Makes a set of `names`, leaving out those that this release does not know.
    pub fn from_names<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        Self(names.into_iter().filter_map(known_name).collect())
    }

    /// Returns the name of the action, or of its check or its option, if the agent cannot do it.
    pub fn missing_for(&self, action: &Action) -> Option<&'static str> {
        let check = action.check().map(|check| check.kind().spec().capability);
        let option = match action {
            Action::Converge(converge) if converge.environment.is_some() => Some(STRICT_ENVIRONMENT),
            Action::Reboot(Reboot::IfNeeded) => Some(REBOOT_IF_NEEDED),
            _ => None,
        };
        let mut needed = std::iter::once(action.kind().name()).chain(check).chain(option);
        needed.find(|name| !self.0.contains(name))
    }
}

/// The default is for a `Hello` with no capabilities, and is not [`Capabilities::current`].
impl Default for Capabilities {
    fn default() -> Self {
        Self::from_names(FIRST_RELEASE_CAPABILITIES)
    }
}

impl<'de> Deserialize<'de> for Capabilities {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(NamesVisitor)
    }
}

/// Reads names one at a time, so that those which are unknown or repeated are never collected.
struct NamesVisitor;

impl<'de> Visitor<'de> for NamesVisitor {
    type Value = Capabilities;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a list of names")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Capabilities, A::Error> {
        let mut names = BTreeSet::new();
        while let Some(name) = list.next_element::<String>()? {
            names.extend(known_name(&name));
        }
        Ok(Capabilities(names))
    }
}

fn known_names() -> impl Iterator<Item = &'static str> {
    let checks = CheckKind::all().map(|kind| kind.spec().capability);
    let actions = ActionKind::all().filter(|kind| !kind.spec().is_done_by_server);
    actions.map(ActionKind::name).chain(checks).chain([STRICT_ENVIRONMENT, REBOOT_IF_NEEDED])
}

fn known_name(name: &str) -> Option<&'static str> {
    known_names().find(|known| *known == name)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::executions::protocol::{FromAgent, Hello};
    use crate::executions::workflow::{Check, Converge, RepeatedCheck};

    fn read_hello(capabilities: Option<Value>) -> Capabilities {
        let mut message = json!({ "type": "hello", "version": "0.1.0", "facts": {}, "tasks": [], "disabled": null });
        if let Some(capabilities) = capabilities {
            message["capabilities"] = capabilities;
        }
        let FromAgent::Hello(hello) = serde_json::from_str(&message.to_string()).unwrap() else { unreachable!() };
        hello.capabilities
    }

    #[test]
    fn an_agent_that_sends_no_list_has_what_was_first_released() {
        assert_eq!(read_hello(None).0, BTreeSet::from(FIRST_RELEASE_CAPABILITIES));
    }

    #[test]
    fn an_empty_list_means_no_capabilities() {
        assert_eq!(read_hello(Some(json!([]))).missing_for(&Action::Reboot(Reboot::Always)), Some("reboot"));
    }

    #[test]
    fn unknown_and_repeated_names_take_no_room() {
        let names = (0..10_000).flat_map(|number| [format!("future-{number}"), "reboot".to_owned()]);
        assert_eq!(read_hello(Some(names.collect())).0, BTreeSet::from(["reboot"]));
    }

    #[test]
    fn what_is_sent_is_read_back() {
        let hello = FromAgent::Hello(Hello { capabilities: Capabilities::from_names(["task"]), ..Hello::default() });
        assert_eq!(json!(hello)["capabilities"], json!(["task"]));
        assert_eq!(serde_json::from_value::<FromAgent>(json!(hello)).unwrap(), hello);
    }

    #[test]
    fn a_missing_action_or_a_missing_check_is_named() {
        let check = Check::Service { name: "nginx".into() };
        let ready = Action::Ready(RepeatedCheck { check, interval: None, passes: 1, within: None });
        assert_eq!(Capabilities::from_names(["check:service"]).missing_for(&ready), Some("ready"));
        assert_eq!(Capabilities::from_names(["ready", "service"]).missing_for(&ready), Some("check:service"));
        assert_eq!(Capabilities::current().missing_for(&ready), None);
    }

    #[test]
    fn an_agent_of_the_first_release_is_not_trusted_with_an_environment() {
        let converge = |environment| Action::Converge(Converge { environment, ..Converge::default() });
        assert_eq!(Capabilities::default().missing_for(&converge(None)), None);
        assert_eq!(Capabilities::default().missing_for(&converge(Some("canary".into()))), Some(STRICT_ENVIRONMENT));
    }

    #[test]
    fn an_agent_of_the_first_release_is_sent_only_the_reboot_that_it_knows() {
        assert_eq!(json!(Action::Reboot(Reboot::Always)), json!("reboot"));
        assert_eq!(serde_json::from_value::<Action>(json!("reboot")).unwrap(), Action::Reboot(Reboot::Always));
        assert_eq!(Capabilities::default().missing_for(&Action::Reboot(Reboot::IfNeeded)), Some(REBOOT_IF_NEEDED));
    }

    #[test]
    fn no_two_capabilities_share_a_name() {
        assert_eq!(Capabilities::current().0.len(), known_names().count());
    }
}
