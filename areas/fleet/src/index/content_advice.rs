//! Warns of a test of a class, a resource or a package that is probably not what its writer meant.

use thenward_core::Result;
use thenward_model::core::suggest::did_you_mean;
use thenward_model::core::text::{quoted, shorten};
use thenward_model::fleet::package::scheme_of;
use thenward_model::fleet::package_version::has_epoch;
use thenward_model::fleet::selector::{Content, ContentTest, Test, class_name};

use super::{NodeIndex, Snapshot};
use crate::packages::{FleetPackages, NodeIds};

impl NodeIndex {
    /// The snapshot must have answered the test. Only the nodes that it shows are considered.
    pub(super) async fn warning_about(&self, test: &ContentTest, snapshot: &Snapshot<'_>) -> Result<Option<String>> {
        let visible: NodeIds = snapshot.active().map(|row| row.node.id).collect();
        let is_met = snapshot.holders(test).overlaps(&visible);
        if let Content::Package(name) = &test.content {
            return Ok(warning_about_package(&*self.packages.current().await?, name, test, &visible, is_met));
        }
        let wanted = test.literals();
        if matches!(test.test, Some(Test::Matches(_))) && !is_met {
            let hint = match test.content {
                Content::Class => "Classes are matched in lower case.",
                _ => r"A reference has brackets, which a pattern writes as \[ and \].",
            };
            return Ok(Some(format!("No node has a {} that matches the pattern. {hint}", test.content)));
        }
        if wanted.is_empty() || (is_met && wanted.len() == 1) {
            return Ok(None);
        }
        if test.content == Content::Resource {
            return Ok((!is_met).then(|| missing(&test.content, wanted[0].text())));
        }
        let known = self.catalogs.class_names(&Vec::from_iter(snapshot.active().cloned())).await?;
        let mut names = wanted.iter().map(|literal| class_name(literal.text().trim_start_matches("::")));
        Ok(names.find(|name| !known.contains(name)).map(|name| {
            with_hint(missing(&test.content, &name), did_you_mean(&name, known.iter().map(String::as_str)))
        }))
    }
}

fn warning_about_package(
    packages: &FleetPackages,
    name: &str,
    test: &ContentTest,
    visible: &NodeIds,
    is_met: bool,
) -> Option<String> {
    let mut versions = packages.versions_of(name);
    versions.retain(|installed| installed.nodes.overlaps(visible));
    if versions.is_empty() {
        let hint = did_you_mean(name, packages.names_among(visible));
        return Some(with_hint(format!("No node has the package {}.", quoted(&shorten(name, 80))), hint));
    }
    let given = match test.test.as_ref()? {
        Test::Compares { bound, .. } => bound.text(),
        Test::OneOf(wanted) if !is_met => wanted.first()?.text(),
        _ => return None,
    };
    let with_epoch = versions.iter().find(|installed| has_epoch(&installed.version)).filter(|_| !given.contains(':'));
    let about_epoch = with_epoch.map(|example| {
        let version = &example.version;
        format!(
            "Some nodes have {name} {version}, whose epoch makes it newer than any version without one. \
             Write the epoch too."
        )
    });
    // `3.0.11-1` is newer than `3.0.11`, which surprises only those who ask for an equal version.
    let asks_for_equal = matches!(test.test, Some(Test::OneOf(_) | Test::Compares { or_equal: true, .. }));
    let is_longer = |version: &str| version.strip_prefix(given).is_some_and(|rest| rest.starts_with('-'));
    let longer = versions.iter().find(|installed| asks_for_equal && is_longer(&installed.version));
    let left_out = longer.filter(|longer| !test.accepts_version(&longer.version, scheme_of(&longer.provider)));
    let about_revision = left_out.map(|longer| {
        format!("Some nodes have {name} {}, which is newer than {given}. Write the full version.", longer.version)
    });
    about_revision.into_iter().chain(about_epoch).reduce(|first, second| format!("{first} {second}"))
}

fn missing(content: &Content, value: &str) -> String {
    format!("No node has the {content} {}.", quoted(&shorten(value, 200)))
}

fn with_hint(sentence: String, hint: Option<String>) -> String {
    hint.map(|hint| format!("{sentence} {hint}")).unwrap_or(sentence)
}
