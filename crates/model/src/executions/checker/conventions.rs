//! How a person would lay out a workflow file. The editor writes new text in the same way.

use std::sync::LazyLock;

use serde_json::Value;

use super::{actions, checks, parameters, step};
use crate::executions::workflow::{ActionKind, CheckKind};
use crate::yaml::Conventions;

pub const CONVENTIONS: Conventions = Conventions { rank, is_block };

/// The keys of every kind of map in a workflow file, in the order in which they are conventionally written.
static KEY_ORDER: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let action_keys = ActionKind::all().map(|kind| kind.spec().keys);
    let key_lists = action_keys.chain(CheckKind::all().map(|kind| kind.spec().keys));
    // `ready` is also a key of a step, and takes its position from there.
    let action_and_check_names = key_lists.clone().map(|keys| keys[0]).filter(|key| *key != "ready").collect();
    let action_and_check_options = key_lists.flat_map(|keys| &keys[1..]).copied().collect();
    let workflow_and_parameter_keys = [&super::KEYS[..1], &parameters::KEYS, &super::KEYS[1..]].concat();
    let leading_trigger_keys = vec!["event", "cron", "zone"];
    [
        workflow_and_parameter_keys,
        leading_trigger_keys,
        action_and_check_names,
        step::keys(),
        super::triggers::keys(),
        action_and_check_options,
        actions::CONVERGE_KEYS.into(),
        checks::COMMON.into(),
    ]
    .concat()
});

/// Unknown keys come last, and so does a new step or parameter, whatever its name.
fn rank(path: &[&str], key: &str) -> usize {
    match path {
        ["steps" | "parameters"] => usize::MAX,
        _ => KEY_ORDER.iter().position(|known| *known == key).unwrap_or(usize::MAX),
    }
}

/// Steps, parameters, triggers and lists of actions get lines of their own, and all else is inline.
fn is_block(path: &[&str], value: &Value) -> bool {
    match path {
        ["steps" | "parameters"] | ["steps", _] => value.is_object(),
        ["triggers"] | ["steps", _, "do" | "stop"] => value.is_array(),
        _ => false,
    }
}
