//! An LDAP directory or Active Directory, in which people's passwords and groups are checked.
//!
//! Each sign-in or check has a connection of its own, so nothing is left bound as a user.

mod connection;
mod lookup;
mod schema;

use std::sync::atomic::{AtomicUsize, Ordering};

use thenward_services::{Directory, DirectoryRefusal, ExternalIdentity, Standing};

use self::connection::{Connection, Connector};
use self::lookup::Lookup;
use self::schema::Schema;
use crate::config::sign_in::Ldap;

pub struct LdapDirectory {
    connector: Connector,
    schema: Schema,
    /// The position of the server that answered last, which is asked first.
    preferred: AtomicUsize,
}

/// What the doctor learns of one server.
pub struct ServerReport {
    pub url: String,
    /// The groups of the config file that the server does not show, or else why it cannot be used.
    pub missing_groups: Result<Vec<String>, String>,
}

/// What is asked of a server.
#[derive(Clone, Copy)]
enum Question<'a> {
    SignIn { name: &'a str, password: &'a str },
    Standing { id: &'a [u8] },
}

type Answer = Result<ExternalIdentity, DirectoryRefusal>;

impl LdapDirectory {
    /// Checks the settings. It connects to nothing, so that the server can start while the directory is down.
    pub fn new(settings: &Ldap) -> anyhow::Result<Self> {
        let in_section = |error| anyhow::anyhow!("Under [ldap]: {error}");
        Ok(Self {
            connector: Connector::new(settings).map_err(in_section)?,
            schema: Schema::new(settings).map_err(in_section)?,
            preferred: AtomicUsize::new(0),
        })
    }

    /// Tries the search account, the users and the groups on every server.
    pub async fn examine(&self) -> Vec<ServerReport> {
        let mut reports = Vec::new();
        for url in self.connector.urls() {
            let examining = async {
                let mut connection = self.connector.connect(url).await?;
                let mut lookup = Lookup::new(&mut connection, &self.schema);
                lookup.require_visible_users().await?;
                lookup.missing_groups().await
            };
            let missing_groups = self.connector.within_deadline(examining).await;
            reports.push(ServerReport { url: url.to_string(), missing_groups });
        }
        reports
    }

    /// Asks each server in turn, until one answers.
    async fn ask(&self, question: Question<'_>) -> Answer {
        let urls = self.connector.urls();
        let first = self.preferred.load(Ordering::Relaxed);
        let mut causes = Vec::new();
        for position in (first..urls.len()).chain(0..first) {
            let url = &urls[position];
            let asking = async { self.ask_server(&mut self.connector.connect(url).await?, question).await };
            match self.connector.within_deadline(asking).await {
                Ok(answer) => {
                    self.preferred.store(position, Ordering::Relaxed);
                    return answer;
                }
                Err(why) => causes.push(format!("{url} cannot be used: {why}")),
            }
        }
        Err(DirectoryRefusal::Unavailable(causes.join(". ")))
    }

    /// Gives one server's answer, or else why another server should be asked.
    async fn ask_server(&self, connection: &mut Connection, question: Question<'_>) -> Result<Answer, String> {
        let filter = match question {
            Question::SignIn { name, .. } => self.schema.user_named(name),
            Question::Standing { id } => self.schema.user_with_id(id),
        };
        let Some(person) = Lookup::new(connection, &self.schema).person(&filter).await? else {
            return Ok(Err(DirectoryRefusal::Mismatch));
        };
        if let Question::SignIn { password, .. } = question {
            if let Err(refusal) = connection.bind_as_user(&person.dn, password).await? {
                return Ok(Err(refusal));
            }
            // Groups are always read by the search account, so that a sign-in and a later check agree.
            self.connector.bind_for_searching(connection).await?;
        }
        let standing = Lookup::new(connection, &self.schema).standing(&person).await?;
        let subject = self.schema.subject(&person.id);
        Ok(Ok(ExternalIdentity { subject, name: person.name, standing, refresh_token: None }))
    }
}

#[async_trait::async_trait]
impl Directory for LdapDirectory {
    async fn authenticate(&self, name: &str, password: &str) -> Answer {
        self.ask(Question::SignIn { name, password }).await
    }

    async fn standing(&self, subject: &str) -> Standing {
        let Some(id) = self.schema.id_in(subject) else {
            return Standing::Unknown(
                "The user was recorded with a different id_attribute from the one now set under [ldap]".into(),
            );
        };
        match self.ask(Question::Standing { id: &id }).await {
            Ok(identity) => identity.standing,
            Err(DirectoryRefusal::Unavailable(why)) => Standing::Unknown(why),
            Err(DirectoryRefusal::Mismatch | DirectoryRefusal::PasswordExpired) => Standing::NoAccess,
        }
    }
}
