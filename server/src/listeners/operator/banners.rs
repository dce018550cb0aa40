//! The banners that every page shows while its data may be out of date.

use thenward_model::fleet::source::Following;

/// Gives the banner for an import from PuppetDB that is unfinished or failing.
pub fn for_import(following: Following) -> Option<String> {
    let as_of =
        following.synced_at.map(|at| format!(" Its nodes are shown as they were at {}.", at.format("%F %T UTC")));
    match (following.error, as_of) {
        (Some(error), as_of) => Some(format!("PuppetDB is not answering.{} {error}", as_of.unwrap_or_default())),
        (None, None) => {
            Some(format!("Importing from PuppetDB: {} of {} nodes so far.", following.imported, following.nodes))
        }
        (None, Some(_)) => None,
    }
}

pub fn for_site_ca(error: &str) -> String {
    format!("The site’s CA cannot be read. {error}")
}
