//! Reads what a Chef node has from the end of its run: its packages, its recipes and its resources.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use thenward_model::fleet::catalog::CatalogHeader;
use thenward_model::fleet::package::{self, Package, PackageReport};

use crate::catalog::{Catalog, Graph, MAX_RESOURCES};

/// The states in which dpkg remembers a package whose programs are gone.
const ABSENT_STATES: [&str; 2] = ["not-installed", "config-files"];

/// Reads the packages from Ohai's attributes.
pub(crate) fn packages(ohai: &Value) -> PackageReport {
    let family = ohai["platform_family"].as_str().unwrap_or("system");
    let mut packages = Vec::new();
    for (name, entry) in ohai["packages"].as_object().into_iter().flatten() {
        // Ohai lists the versions of a package that is installed several times, as a kernel is.
        let entries = entry["versions"].as_array().map_or(std::slice::from_ref(entry), Vec::as_slice);
        packages.extend(entries.iter().filter_map(|entry| read_package(name, entry, family)));
    }
    package::checked(packages)
}

fn read_package(name: &str, entry: &Value, family: &str) -> Option<Package> {
    let version = entry["version"].as_str()?;
    if name == "gpg-pubkey" || ABSENT_STATES.iter().any(|state| entry["status"] == *state) {
        return None;
    }
    let Some(release) = entry["release"].as_str() else {
        return Some(Package::new(name, version, if family == "debian" { "dpkg" } else { family }));
    };
    let epoch = entry["epoch"].as_str().filter(|epoch| epoch.parse().is_ok_and(|number: u32| number > 0));
    let epoch = epoch.map(|epoch| format!("{epoch}:")).unwrap_or_default();
    Some(Package::new(name, &format!("{epoch}{version}-{release}"), "rpm"))
}

/// Makes a catalog of a run's recipes and resources. Each resource is given as its type and its name.
pub(crate) fn catalog(ohai: &Value, resources: impl Iterator<Item = (String, String)>) -> Catalog {
    let recipes = ohai["recipes"].as_array().into_iter().flatten().filter_map(Value::as_str);
    // A run lists a resource once for each action.
    let distinct: BTreeSet<_> = recipes.map(|name| ("recipe".to_owned(), name.to_owned())).chain(resources).collect();
    let entries = distinct.into_iter().take(MAX_RESOURCES).map(|(kind, title)| json!({ "type": kind, "title": title }));
    let graph = Graph { resources: Value::from_iter(entries).to_string(), edges: "[]".into() };
    Catalog::new(CatalogHeader::default(), graph)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_written_as_its_package_manager_writes_it() {
        let kernel = |release| json!({ "epoch": "0", "version": "5.14.0", "release": release });
        let ohai = json!({ "platform_family": "rhel", "packages": {
            "kernel": { "version": "5.14.0", "versions": [kernel("1.el9"), kernel("2.el9")] },
            "openssl": { "epoch": "1", "version": "3.0.7", "release": "27.el9" },
            "odd": 1,
        }});
        let versions: Vec<_> = packages(&ohai).unwrap().into_iter().map(|package| package.version).collect();
        assert_eq!(versions, ["5.14.0-1.el9", "5.14.0-2.el9", "1:3.0.7-27.el9"]);
    }
}
