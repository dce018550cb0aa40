//! The doctor's check of the limits that the config file gives to the groups of a sign-in provider.

use thenward_services::{Actor, Services};

use super::Findings;
use crate::config::Config;

/// Warns of each group whose limit a node could put itself into.
pub async fn check_groups(services: &Services, config: &Config, findings: &mut Findings) -> anyhow::Result<()> {
    let of_oidc = config.oidc.iter().flat_map(|oidc| &oidc.groups).map(|group| ("OIDC", group));
    let of_ldap = config.ldap.iter().flat_map(|ldap| &ldap.groups).map(|group| ("LDAP", group));
    for (provider, group) in of_oidc.chain(of_ldap) {
        if let Some(claims) = services.accounts.describe_claims(&Actor::CommandLine, &group.rights).await? {
            let message = format!("A node can put itself within the node limit of the {provider} group {}", group.name);
            findings.warning("limits", message, format!("The limit {}", claims.trim_end_matches('.')));
        }
    }
    Ok(())
}
