//! Drafts workflows, as YAML, from what roles export and collect.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use serde_saphyr::{FlowMap, FlowSeq};
use thenward_core::{Error, Result};

use super::subscriptions::role_selector;

const MAX_STEP_NAME_CHARS: usize = 50;

/// A role's name, or `None` for the nodes that have no role.
type Role = Option<String>;

/// The keys of a workflow file that a draft uses, in the order in which they are written.
#[derive(Serialize)]
struct Draft {
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<&'static str>,
    #[serde(serialize_with = "by_name")]
    steps: Vec<DraftStep>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    triggers: Vec<DraftTrigger>,
}

#[derive(Serialize)]
struct DraftStep {
    #[serde(skip)]
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    after: Option<FlowSeq<Vec<String>>>,
    nodes: String,
    r#do: &'static str,
}

#[derive(Serialize)]
struct DraftTrigger {
    event: &'static str,
    r#where: FlowMap<Value>,
    debounce: &'static str,
}

impl Draft {
    fn to_yaml(&self) -> Result<String> {
        let options = serde_saphyr::ser_options! { compact_list_indent: false, prefer_block_scalars: false };
        serde_saphyr::to_string_with_options(self, options).map_err(Error::internal)
    }
}

/// Writes the steps as a map, and keeps their order.
fn by_name<S: Serializer>(steps: &[DraftStep], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(steps.iter().map(|step| (&step.name, step)))
}

/// A workflow that converges a role when exports of a type change.
pub(super) fn converge_on_exports(kind: &str, role: &str) -> Result<String> {
    let step = converge_step("collectors", Some(role), &[]);
    let trigger = DraftTrigger { event: "exports.changed", r#where: FlowMap(json!({ "type": kind })), debounce: "10s" };
    Draft { description: None, steps: vec![step], triggers: vec![trigger] }.to_yaml()
}

/// A workflow that converges each role after those that it collects from. An edge goes from exporter to collector.
///
/// In a cycle, one role must go before a role that it collects from. That role is converged again afterwards.
pub(super) fn converge_in_order(edges: &BTreeSet<(Role, Role)>) -> Result<String> {
    let mut remaining: BTreeSet<&Role> = edges.iter().flat_map(|(from, to)| [from, to]).collect();
    let names = step_names(&remaining);
    let names_of = |roles: BTreeSet<&Role>| roles.into_iter().map(|role| names[role].as_str()).collect::<Vec<_>>();
    let mut first_pass = Vec::new();
    let mut second_pass = Vec::new();
    while let Some(role) = next_role(edges, &remaining) {
        let (mut later, earlier): (BTreeSet<_>, BTreeSet<_>) =
            exporters_to(edges, role).partition(|exporter| remaining.contains(exporter));
        first_pass.push(converge_step(&names[role], role.as_deref(), &names_of(earlier)));
        if !later.is_empty() {
            later.insert(role);
            second_pass.push(converge_step(&format!("{}.again", names[role]), role.as_deref(), &names_of(later)));
        }
        remaining.remove(role);
    }
    let steps = first_pass.into_iter().chain(second_pass).collect();
    Draft {
        description: Some("Converges each role after the roles whose exports it collects."),
        steps,
        triggers: Vec::new(),
    }
    .to_yaml()
}

/// The role that waits for the fewest of the remaining roles. Roles that nobody collects from go last.
fn next_role<'a>(edges: &BTreeSet<(Role, Role)>, remaining: &BTreeSet<&'a Role>) -> Option<&'a Role> {
    remaining.iter().copied().min_by_key(|role| {
        let exports_nothing = edges.iter().all(|(from, _)| from != *role);
        let awaited = exporters_to(edges, role).filter(|exporter| exporter != role && remaining.contains(exporter));
        (exports_nothing, awaited.count())
    })
}

/// The roles that `collector` collects from.
fn exporters_to<'a>(edges: &'a BTreeSet<(Role, Role)>, collector: &Role) -> impl Iterator<Item = &'a Role> {
    edges.iter().filter(move |(_, to)| to == collector).map(|(from, _)| from)
}

/// Gives each role a step name. Roles that would have the same name are numbered from the second on.
fn step_names<'a>(roles: &BTreeSet<&'a Role>) -> BTreeMap<&'a Role, String> {
    let mut uses = BTreeMap::<String, u32>::new();
    let mut names = BTreeMap::new();
    for role in roles {
        let plain = plain_name(role.as_deref().unwrap_or_default());
        let number = uses.entry(plain.clone()).or_default();
        *number += 1;
        names.insert(*role, if *number == 1 { plain } else { format!("{plain}_{number}") });
    }
    names
}

/// A role's name in the characters that a step's name may have.
fn plain_name(role: &str) -> String {
    let words: Vec<_> = role.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    if words.is_empty() { "others".to_owned() } else { words.join("-").chars().take(MAX_STEP_NAME_CHARS).collect() }
}

fn converge_step(name: &str, role: Option<&str>, after: &[&str]) -> DraftStep {
    let after = (!after.is_empty()).then(|| FlowSeq(after.iter().map(ToString::to_string).collect()));
    DraftStep { name: name.to_owned(), after, nodes: role_selector(role).to_string(), r#do: "converge" }
}

#[cfg(test)]
mod tests {
    use thenward_model::executions::checker::{Library, check};
    use thenward_model::executions::workflow::Step;

    #[test]
    fn a_draft_reads_as_a_person_would_write_it() {
        let expected = "steps:\n  collectors:\n    nodes: role = \"lb\"\n    do: converge\n\
            triggers:\n  - event: exports.changed\n    where: {type: Haproxy::Member}\n    debounce: 10s\n";
        let yaml = super::converge_on_exports("Haproxy::Member", "lb").unwrap();
        assert_eq!(yaml, expected);
        assert_eq!(check(&yaml, Some("w"), &Library::default()).problems, []);
    }

    #[test]
    fn typed_text_cannot_add_to_a_draft() {
        let yaml = super::converge_on_exports("a }\nname: b", "it's: #\noverlap: queue").unwrap();
        let document = thenward_model::executions::checker::to_json(&yaml).unwrap();
        assert_eq!(document.as_object().unwrap().keys().collect::<Vec<_>>(), ["steps", "triggers"]);
        assert_eq!(document["triggers"][0]["where"]["type"], "a }\nname: b");
    }

    #[test]
    fn a_cycle_is_broken_by_converging_a_role_again() {
        let edges = [("web", "lb"), ("web", "mon"), ("mon", "web"), ("db", "web"), ("db", "db"), ("db's", "lb")];
        let edges = edges.map(|(from, to)| (Some(from.into()), Some(to.into())));
        let yaml = super::converge_in_order(&edges.into()).unwrap();
        assert!(yaml.contains("  web:\n    after: [db, mon]\n"), "{yaml}");
        let checked = check(&yaml, Some("w"), &Library::default());
        let steps = &checked.workflow.steps;
        let describe = |step: &Step| {
            let earlier: String = step.after.iter().map(|earlier| format!(" {}", steps[*earlier].name)).collect();
            format!("{}:{earlier}", step.name)
        };
        assert_eq!(checked.problems, []);
        assert_eq!(
            steps.iter().map(describe).collect::<Vec<_>>(),
            ["db:", "db-s:", "mon:", "web: db mon", "lb: db-s web", "db.again: db", "mon.again: mon web"]
        );
    }
}
