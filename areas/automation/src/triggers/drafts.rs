//! Drafts workflows, as YAML, from what roles export and collect.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::subscriptions::role_selector;

const MAX_STEP_NAME_CHARS: usize = 50;

/// A role's name, or `None` for the nodes that have no role.
type Role = Option<String>;

/// A workflow that converges a role when exports of a type change.
pub(super) fn converge_on_exports(kind: &str, role: &str) -> String {
    let step = converge_step("collectors", Some(role), &[]);
    let kind = json!(kind);
    format!("steps:\n{step}triggers:\n  - event: exports.changed\n    where: {{ type: {kind} }}\n    debounce: 10s\n")
}

/// A workflow that converges each role after those that it collects from. An edge goes from exporter to collector.
///
/// In a cycle, one role must go before a role that it collects from. That role is converged again afterwards.
pub(super) fn converge_in_order(edges: &BTreeSet<(Role, Role)>) -> String {
    let mut remaining: BTreeSet<&Role> = edges.iter().flat_map(|(from, to)| [from, to]).collect();
    let names = step_names(&remaining);
    let names_of = |roles: BTreeSet<&Role>| roles.into_iter().map(|role| names[role].as_str()).collect::<Vec<_>>();
    let mut first_pass = String::new();
    let mut second_pass = String::new();
    while let Some(role) = next_role(edges, &remaining) {
        let (mut later, earlier): (BTreeSet<_>, BTreeSet<_>) =
            exporters_to(edges, role).partition(|exporter| remaining.contains(exporter));
        first_pass += &converge_step(&names[role], role.as_deref(), &names_of(earlier));
        if !later.is_empty() {
            later.insert(role);
            second_pass += &converge_step(&format!("{}.again", names[role]), role.as_deref(), &names_of(later));
        }
        remaining.remove(role);
    }
    format!("description: Each role, after those that it collects from.\nsteps:\n{first_pass}{second_pass}")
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

fn converge_step(name: &str, role: Option<&str>, after: &[&str]) -> String {
    let after = if after.is_empty() { String::new() } else { format!("    after: [{}]\n", after.join(", ")) };
    let nodes = role_selector(role).to_string().replace('\'', "''");
    format!("  {name}:\n{after}    nodes: '{nodes}'\n    do: converge\n")
}

#[cfg(test)]
mod tests {
    use thenward_model::executions::checker::{Library, check};
    use thenward_model::executions::workflow::Step;

    #[test]
    fn a_cycle_is_broken_by_converging_a_role_again() {
        let edges = [("web", "lb"), ("web", "mon"), ("mon", "web"), ("db", "web"), ("db", "db"), ("db's", "lb")];
        let yaml = super::converge_in_order(&edges.map(|(from, to)| (Some(from.into()), Some(to.into()))).into());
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
