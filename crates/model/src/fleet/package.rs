//! The packages that are installed on nodes, and how they change.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::core::list::List;
use crate::core::text::shorten;
use crate::fleet::package_version::VersionScheme;

/// The most packages that one node may have.
pub const MAX_PACKAGES: usize = 20_000;
/// The most bytes in a package's name, its version or its provider.
pub const MAX_FIELD_BYTES: usize = 512;
/// The providers whose packages belong to a programming language, and not to the operating system.
const LANGUAGE_PROVIDERS: [&str; 9] =
    ["gem", "puppet_gem", "puppetserver_gem", "pe_gem", "pip", "pip2", "pip3", "npm", "cpan"];
const DPKG_PROVIDERS: [&str; 5] = ["dpkg", "apt", "aptitude", "fink", "opkg"];

/// A node's packages, or a sentence that says why they could not be listed.
pub type PackageReport = Result<Vec<Package>, String>;

/// One installed version of a package.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Package {
    pub name: String,
    pub version: String,
    /// The package manager, by Puppet's name for it, such as `apt`, `rpm` or `gem`.
    pub provider: String,
}

/// One page of a node's packages.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NodePackages {
    #[serde(flatten)]
    pub packages: List<Package>,
    /// Why the node could not list its packages, if its last attempt failed. The list is then the last one that it
    /// sent.
    pub problem: Option<String>,
}

/// One package across the fleet.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct FleetPackage {
    pub name: String,
    /// The number of nodes that have any version of the package.
    pub nodes: u64,
    /// The versions that nodes have, the newest first.
    pub versions: Vec<VersionCount>,
}

/// One version of a package, and the number of nodes that have it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct VersionCount {
    pub version: String,
    pub providers: BTreeSet<String>,
    pub nodes: u64,
}

words! {
    /// What happened to a package.
    pub enum PackageAction { Installed, Upgraded, Downgraded, Removed }
}

/// A difference between two lists of one node's packages.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct PackageChange {
    pub action: PackageAction,
    pub name: String,
    pub provider: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

/// The changes to a node's packages that were noticed at one time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct PackageChanges {
    pub at: DateTime<Utc>,
    pub changes: Vec<PackageChange>,
}

impl Package {
    pub fn new(name: &str, version: &str, provider: &str) -> Self {
        Self { name: name.to_owned(), version: version.to_owned(), provider: provider.to_owned() }
    }

    /// Whether the package belongs to the operating system.
    pub fn is_system(&self) -> bool {
        is_system_provider(&self.provider)
    }
}

pub fn is_system_provider(provider: &str) -> bool {
    !LANGUAGE_PROVIDERS.contains(&provider)
}

/// The order of a provider's versions. Any provider that is not dpkg's gets rpm's order.
pub fn scheme_of(provider: &str) -> VersionScheme {
    if DPKG_PROVIDERS.contains(&provider) { VersionScheme::Dpkg } else { VersionScheme::Rpm }
}

/// Sorts a list and removes its repeats. It fails if the list is past a limit.
pub fn checked(mut packages: Vec<Package>) -> PackageReport {
    packages.sort_unstable();
    packages.dedup();
    if packages.len() > MAX_PACKAGES {
        return Err(format!("The node has {} packages, and the limit is {MAX_PACKAGES}", packages.len()));
    }
    let is_too_long =
        |it: &&Package| [&it.name, &it.version, &it.provider].iter().any(|field| field.len() > MAX_FIELD_BYTES);
    if let Some(package) = packages.iter().find(is_too_long) {
        let name = shorten(&package.name, 60);
        return Err(format!("The name, version or provider of “{name}” has more than {MAX_FIELD_BYTES} bytes"));
    }
    Ok(packages)
}

/// The packages that a node's selectors and comparisons go by: each name with its versions.
///
/// A language's package is left out if the system has one of the same name, as with Ruby's gem `openssl`.
pub fn by_name(packages: &[Package]) -> BTreeMap<&str, Vec<&Package>> {
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for package in packages {
        by_name.entry(package.name.as_str()).or_default().push(package);
    }
    for namesakes in by_name.values_mut() {
        if namesakes.iter().any(|package| package.is_system()) {
            namesakes.retain(|package| package.is_system());
        }
    }
    by_name
}

/// Lists what was installed, upgraded, downgraded or removed between two lists, in order of name.
pub fn changes_between(before: &[Package], after: &[Package]) -> Vec<PackageChange> {
    let mut groups = BTreeMap::<_, [BTreeMap<&str, &Package>; 2]>::new();
    for (side, packages) in [before, after].into_iter().enumerate() {
        for package in packages {
            // Puppet and our agent have different names for the system's provider.
            let language = (!package.is_system()).then_some(&package.provider);
            groups.entry((&package.name, language)).or_default()[side].insert(&package.version, package);
        }
    }
    let mut changes = Vec::new();
    for [old, new] in groups.values() {
        let removed: Vec<_> = old.values().filter(|package| !new.contains_key(package.version.as_str())).collect();
        let added: Vec<_> = new.values().filter(|package| !old.contains_key(package.version.as_str())).collect();
        if let ([from], [to], 1) = (&removed[..], &added[..], new.len()) {
            let is_older = scheme_of(&to.provider).compare(&to.version, &from.version).is_lt();
            let action = if is_older { PackageAction::Downgraded } else { PackageAction::Upgraded };
            changes.push(PackageChange::new(action, to, Some(from), Some(to)));
            continue;
        }
        changes.extend(removed.iter().map(|it| PackageChange::new(PackageAction::Removed, it, Some(it), None)));
        changes.extend(added.iter().map(|it| PackageChange::new(PackageAction::Installed, it, None, Some(it))));
    }
    changes
}

impl PackageChange {
    fn new(action: PackageAction, package: &Package, before: Option<&Package>, after: Option<&Package>) -> Self {
        let [before, after] = [before, after].map(|side| side.map(|package| package.version.clone()));
        Self { action, name: package.name.clone(), provider: package.provider.clone(), before, after }
    }
}

#[cfg(test)]
mod tests {
    use super::PackageAction::{Downgraded, Installed, Removed, Upgraded};
    use super::*;

    fn list(text: &str) -> Vec<Package> {
        let fields: Vec<_> = text.split_whitespace().collect();
        fields.chunks(3).map(|fields| Package::new(fields[0], fields[1], fields[2])).collect()
    }

    #[test]
    fn a_change_is_named_by_the_order_of_versions_and_not_by_who_listed_it() {
        let before = list("curl 8.1 apt  gone 1 apt  kernel 5.1 apt  kernel 5.2 apt  same 1 apt  vim 9.10 apt");
        let after = list("curl 8.1~rc1 dpkg  kernel 5.2 dpkg  kernel 5.3 dpkg  same 1 dpkg  vim 1:2 dpkg");
        let changes = changes_between(&before, &after);
        let found: Vec<_> = changes.iter().map(|change| (change.name.as_str(), change.action)).collect();
        let wanted =
            [("curl", Downgraded), ("gone", Removed), ("kernel", Removed), ("kernel", Installed), ("vim", Upgraded)];
        assert_eq!(found, wanted);
    }

    #[test]
    fn a_list_past_a_limit_is_refused_with_the_cause() {
        let many = (0..=MAX_PACKAGES).map(|number| Package::new(&number.to_string(), "1", "apt")).collect();
        assert_eq!(checked(many).unwrap_err(), "The node has 20001 packages, and the limit is 20000");
        assert!(checked(vec![Package::new("a", &"1".repeat(513), "apt")]).unwrap_err().contains("512 bytes"));
    }
}
