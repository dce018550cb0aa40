//! Warns of classes that an edit gives to nodes whose environment lacks them, since those nodes' compiles would fail.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use thenward_model::core::suggest::nearest;
use thenward_model::core::text::some_of;
use thenward_model::fleet::role::{BASE, DEFAULT_ENVIRONMENT, Placement};

use super::plan::EditPlan;
use crate::PuppetServer;

/// Puppet Server parses every manifest of an environment to list its classes, so only this many are asked about.
const MAX_ENVIRONMENTS: usize = 8;

pub(super) async fn warnings(server: &dyn PuppetServer, plan: &EditPlan) -> Vec<String> {
    let needed = classes_by_environment(plan);
    let asked = needed.iter().take(MAX_ENVIRONMENTS);
    let answers = join_all(asked.clone().map(|(environment, _)| server.classes(environment))).await;
    let mut warnings = BTreeSet::new();
    for ((environment, classes), answer) in asked.zip(answers) {
        match answer {
            Ok(Some(defined)) => {
                let missing = classes.iter().filter(|class| !defined.contains(class));
                warnings.extend(missing.map(|class| describe_missing(environment, class, &defined)));
            }
            Ok(None) => _ = warnings.insert(format!("Puppet Server has no environment “{environment}”")),
            Err(why) => _ = warnings.insert(format!("The classes were not checked. {why}")),
        }
    }
    let not_asked: Vec<_> = needed.keys().skip(MAX_ENVIRONMENTS).collect();
    if !not_asked.is_empty() {
        warnings.insert(format!("The classes were not checked in {}", some_of(&not_asked)));
    }
    warnings.into_iter().collect()
}

fn describe_missing(environment: &str, class: &str, defined: &[String]) -> String {
    let near_miss = nearest(class, defined.iter().map(String::as_str));
    let advice = near_miss.map(|name| format!(". Did you mean “{name}”?")).unwrap_or_default();
    format!("The environment {environment} has no class “{class}”{advice}")
}

/// The classes of the roles and traits that the edit changes, under each environment that they would be compiled in.
fn classes_by_environment(plan: &EditPlan) -> BTreeMap<String, BTreeSet<String>> {
    let (before, after) = (plan.before(), plan.after());
    let in_use = plan.puppet_placements();
    let mut needed = BTreeMap::<String, BTreeSet<String>>::new();
    let mut need = |environments: Vec<&str>, classes: Vec<&String>| {
        let environments = if environments.is_empty() { vec![DEFAULT_ENVIRONMENT] } else { environments };
        for environment in environments.into_iter().filter(|_| !classes.is_empty()) {
            let names = classes.iter().map(|class| class.trim_start_matches("::").to_lowercase());
            needed.entry(environment.to_owned()).or_default().extend(names);
        }
    };
    for (name, role) in after.roles().iter().filter(|(name, role)| before.roles().get(*name) != Some(role)) {
        let Ok(given) = after.classify(&Placement { role: Some(name.clone()), ..Placement::default() }) else {
            continue;
        };
        let of_nodes = in_use.iter().filter(|(placement, _)| name == BASE || placement.role.as_ref() == Some(name));
        let mut environments: Vec<_> = of_nodes.map(|(_, environment)| *environment).collect();
        environments.extend(role.environment.iter().chain(&role.environments).map(String::as_str));
        need(environments, given.classes.keys().collect());
    }
    for (name, it) in after.traits().iter().filter(|(name, it)| before.traits().get(*name) != Some(it)) {
        let of_nodes = in_use.iter().filter(|(placement, _)| placement.traits.contains(name));
        need(of_nodes.map(|(_, environment)| *environment).collect(), it.classes.keys().collect());
    }
    needed
}
