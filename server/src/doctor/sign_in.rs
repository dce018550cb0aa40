//! The doctor's checks of the LDAP directory, and of the users whose groups could not be confirmed.

use thenward_model::core::text::some_of;
use thenward_services::{Actor, Services};

use super::Findings;
use crate::config::Config;
use crate::outbound::ldap::{LdapDirectory, ServerReport};

const SUBJECT: &str = "sign-in";

/// Tries each of the directory's servers with the search account.
pub async fn check_directory(config: &Config, findings: &mut Findings) {
    let directory = match config.ldap.as_ref().map(LdapDirectory::new) {
        None => return,
        Some(Ok(directory)) => directory,
        Some(Err(error)) => return findings.problem(SUBJECT, error, "Correct the config file"),
    };
    for ServerReport { url, missing_groups } in directory.examine().await {
        match missing_groups {
            Ok(missing) if missing.is_empty() => {
                findings.ok(SUBJECT, format!("{url} returns users and every configured group"))
            }
            Ok(missing) => findings.problem(
                SUBJECT,
                format!(
                    "{url} shows no group, or several, for {}. A user who leaves a group keeps their access",
                    some_of(&missing)
                ),
                "Under [ldap], give each group's DN, or take it out of “groups”",
            ),
            Err(why) => findings.problem(
                SUBJECT,
                format!("{url} cannot be used: {why}"),
                "Repair that server, or correct [ldap]",
            ),
        }
    }
}

pub async fn check_unconfirmed_users(services: &Services, findings: &mut Findings) -> anyhow::Result<()> {
    for (problem, names) in services.sessions.unconfirmed_users(&Actor::CommandLine).await? {
        findings.warning(
            SUBJECT,
            format!("The groups of {} cannot be confirmed, so their sessions end early. {problem}", some_of(&names)),
            "Remove the cause, as /help/sign-in describes. If the users have left, remove them on the Access page",
        );
    }
    Ok(())
}
