//! Says in the OpenAPI document who may use each route. It reads the list that the tests check every route against.

use std::collections::BTreeMap;

use serde_json::Value;

const ROUTES: &str = include_str!("../../routes.txt");
const ACCESS_LEVELS: [&str; 5] = ["viewer", "approver", "signer", "operator", "admin"];

/// Gives each operation the field `x-access`, which says in words who may use it.
pub fn add_audiences(document: &mut Value) {
    for ((method, path), callers) in callers_by_route() {
        let operation = document["paths"].get_mut(path).and_then(|methods| methods.get_mut(method.to_lowercase()));
        if let Some(operation) = operation {
            operation["x-access"] = describe(callers).into();
        }
    }
}

/// Reads the kinds of caller that the operator listener serves, by method and path.
fn callers_by_route() -> BTreeMap<(&'static str, &'static str), &'static str> {
    let mut routes = BTreeMap::new();
    let mut callers = None;
    for line in ROUTES.lines().filter(|line| !line.starts_with('#')) {
        let mut words = line.split(' ');
        if line.starts_with('[') {
            callers = line.strip_prefix("[operator: ").map(|rest| rest.trim_end_matches(']'));
        } else if let (Some(callers), Some(methods), Some(path)) = (callers, words.next(), words.next()) {
            routes.extend(methods.split(',').map(|method| ((method, path), callers)));
        }
    }
    routes
}

fn describe(callers: &str) -> String {
    let serves = |kind: &str| callers.split(' ').any(|caller| caller == kind);
    if serves("anyone") {
        return "anyone".to_owned();
    }
    let levels: Vec<_> = ACCESS_LEVELS.into_iter().filter(|level| serves(level)).collect();
    let who = if levels == ACCESS_LEVELS { "any access".to_owned() } else { levels.join(" or ") };
    let limit = match (serves("of-nodes"), serves("of-workflows")) {
        (true, false) => ", unless limited to workflows alone",
        (false, true) => ", unless limited to nodes",
        (false, false) if serves("operator") => ", with no limit",
        _ => "",
    };
    format!("{who}{limit}")
}

#[cfg(test)]
mod tests {
    use super::super::DOCUMENT;

    #[test]
    fn every_operation_says_who_may_use_it() {
        for (path, methods) in DOCUMENT["paths"].as_object().unwrap() {
            for (method, operation) in methods.as_object().unwrap() {
                assert!(operation["x-access"].is_string(), "routes.txt lacks {method} {path}");
            }
        }
    }
}
