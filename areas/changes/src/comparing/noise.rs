//! Marks the differences that are not the doing of the code.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use serde_json::json;
use thenward_core::{lock, secret};
use thenward_model::changes::difference::{Noise, ParameterChange, ResourceChange};
use thenward_model::fleet::catalog::Resource;

use super::Comparison;
use crate::catalog::parameters;

/// For each outline of a node's changes, the resources among them that proved unstable.
///
/// Finding those takes a third compile, which later nodes with the same outline are spared.
#[derive(Default)]
pub(super) struct KnownNoise(Mutex<HashMap<String, HashSet<String>>>);

impl KnownNoise {
    /// Marks the unstable resources, and says whether they are known.
    pub fn recall(&self, changes: &mut [ResourceChange]) -> bool {
        if changes.iter().all(|change| change.noise.is_some()) {
            return true;
        }
        lock(&self.0).get(&outline(changes)).map(|unstable| mark_unstable(changes, unstable)).is_some()
    }

    /// Marks the changes that are no more than what also differs in `between_compiles` of the same code.
    pub fn learn(&self, changes: &mut [ResourceChange], between_compiles: &[ResourceChange]) {
        let by_resource: HashMap<_, _> = between_compiles.iter().map(|change| (&change.resource, change)).collect();
        let is_unstable = |change: &&ResourceChange| {
            by_resource.get(&change.resource).is_some_and(|noise| {
                let is_explained = |it| noise.parameters.iter().any(|noise| replaces_same_lines(it, noise));
                noise.change == change.change && change.parameters.iter().all(is_explained)
            })
        };
        let unstable = changes.iter().filter(is_unstable).map(|change| change.resource.clone()).collect();
        let outline = outline(changes);
        mark_unstable(changes, &unstable);
        lock(&self.0).insert(outline, unstable);
    }
}

/// Marks the resources that would be the same if the other environment had the name of the node's own.
pub(super) fn mark_environment_names(Comparison { own, other, changes }: &mut Comparison) {
    for change in changes {
        let [before, after] = [&*own, &*other].map(|catalog| {
            let resource = catalog.resources.get(&change.resource)?;
            Some(parameters_under_name(resource, &catalog.environment, &own.environment))
        });
        if before == after {
            change.noise = Some(Noise::EnvironmentName);
        }
    }
}

/// A resource's parameters as JSON, with `name` in place of the name of the `environment` that it was compiled in.
pub(crate) fn parameters_under_name(resource: &Resource, environment: &str, name: &str) -> String {
    json!(parameters(resource)).to_string().replace(environment, name)
}

/// A file with a timestamp in it may have a real change too, in other lines.
fn replaces_same_lines(one: &ParameterChange, other: &ParameterChange) -> bool {
    let ([removed, added], [other_removed, other_added]) = (one.changed_lines(), other.changed_lines());
    one.name == other.name && removed == other_removed && added.len() == other_added.len()
}

/// A digest of which parameters differ, and in how many lines.
fn outline(changes: &[ResourceChange]) -> String {
    let of_parameter = |it: &ParameterChange| json!([it.name, it.changed_lines().map(|lines| lines.len())]);
    let of_change = |it: &ResourceChange| json!([it.resource, Vec::from_iter(it.parameters.iter().map(of_parameter))]);
    secret::digest(&json!(Vec::from_iter(changes.iter().map(of_change))).to_string())
}

fn mark_unstable(changes: &mut [ResourceChange], unstable: &HashSet<String>) {
    for change in changes.iter_mut().filter(|change| unstable.contains(&change.resource)) {
        change.noise = Some(Noise::Unstable);
    }
}
