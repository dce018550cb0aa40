//! The scripts and tokens that turn a bare machine into an enrolled node.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use chrono::{DateTime, TimeDelta, Utc};
use thenward_core::{Core, Error, Result, secret};
use thenward_model::access::account::AccountId;
use thenward_model::ca::enrolment::{TOKEN_PREFIX, TokenRequest};
use thenward_model::executions::protocol::BOOTSTRAP_PATH;
use thenward_model::fleet::role::Choice;
use thenward_model::machines::machine::BOOTSTRAP;
use thenward_store::Write;

use crate::{BootstrapSettings, OwnCa};

const SSH_TOKEN_LIFETIME: TimeDelta = TimeDelta::hours(1);

/// Writes the scripts that install and enrol the agent.
pub struct Bootstrap {
    core: Arc<Core>,
    own_ca: Arc<OwnCa>,
    settings: BootstrapSettings,
}

/// What the `bootstrap` action runs on an SSH host.
pub struct HostBootstrap {
    pub script: String,
    /// The enrolment token that the script contains.
    pub token: String,
}

impl Bootstrap {
    pub(crate) fn new(core: Arc<Core>, own_ca: Arc<OwnCa>, settings: BootstrapSettings) -> Arc<Self> {
        Arc::new(Self { core, own_ca, settings })
    }

    /// Makes a token for an SSH host, and the script that enrols the host with it. This takes the writer lock itself.
    pub async fn for_ssh_host(&self, name: &str) -> Result<HostBootstrap> {
        let mut write = self.core.write().await?;
        let row = write.node_named(name).await?.ok_or_else(|| Error::no_such("node", name))?;
        let placement = row.record.placement;
        // A certificate must not vouch for a role that the node has only claimed.
        let grant = Choice { role: placement.role.filter(|_| !placement.is_claimed), environment: None };
        let expires_at = write.now() + SSH_TOKEN_LIFETIME;
        let owner = write.owner_of_hold(row.node.id).await?;
        let (_, token) = new_bootstrap_token(&mut write, name, grant, expires_at, owner).await?;
        let script = self.user_data(&token, Some(name), placement.environment.as_deref(), true)?;
        write.commit().await?;
        Ok(HostBootstrap { script, token })
    }

    /// Writes a one-line script that fetches and runs the bootstrap script, trusting only Thenward's CA.
    ///
    /// With `converges`, the machine runs Puppet as soon as it is enrolled.
    pub fn user_data(
        &self,
        token: &str,
        name: Option<&str>,
        environment: Option<&str>,
        converges: bool,
    ) -> Result<String> {
        let wait = if converges { None } else { Some("yes") };
        let mut variables = String::new();
        for (variable, value) in [("TOKEN", Some(token)), ("NAME", name), ("ENVIRONMENT", environment), ("WAIT", wait)]
        {
            if let Some(value) = value {
                variables += &format!(" THENWARD_{variable}={}", shell_quote(value)?);
            }
        }
        let chain = BASE64.encode(self.own_ca.authority().chain());
        let url = shell_quote(&format!("{}{BOOTSTRAP_PATH}/script", self.settings.url))?;
        let save_chain = format!("ca=$(mktemp) && echo {chain} | base64 -d >\"$ca\"");
        let fetch = format!("curl -fsS --noproxy '*' --retry 8 --retry-connrefused --cacert \"$ca\" {url}");
        let run = "rm \"$ca\" && sh -c \"$script\" </dev/null";
        Ok(format!("#!/bin/sh\nexport{variables}; {save_chain} && script=$({fetch}) && {run}\n"))
    }

    /// Writes the bootstrap script itself. Anyone may fetch it, so it holds no secret.
    pub(crate) fn script(&self) -> Result<String> {
        let BootstrapSettings { url, puppet, agent_options } = &self.settings;
        let puppet_settings: String =
            puppet.iter().flatten().map(|(name, value)| format!("{name} {value}\n")).collect();
        let agent_options = agent_options.iter().map(|option| shell_quote(option)).collect::<Result<Vec<_>>>()?;
        let mut assignments = String::new();
        for (name, value) in [
            ("server", url.as_str()),
            ("download", &format!("{url}{BOOTSTRAP_PATH}/agent")),
            ("ca", self.own_ca.authority().chain()),
            ("puppet_settings", &puppet_settings),
            ("agent_options", &agent_options.join(" ")),
        ] {
            assignments += &format!("{name}={}\n", shell_quote(value)?);
        }
        Ok(include_str!("bootstrap.sh").replacen("# VALUES\n", &assignments, 1))
    }
}

/// Makes an enrolment token that is good once, and only for that name. Gives the token's id and the token.
///
/// `owner` is the owner of the execution that asks for it.
pub async fn new_bootstrap_token(
    write: &mut Write,
    name: &str,
    grant: Choice,
    expires_at: DateTime<Utc>,
    owner: Option<AccountId>,
) -> Result<(i64, String)> {
    let token = format!("{TOKEN_PREFIX}{}", secret::generate());
    let request = TokenRequest {
        role: grant.role,
        environment: grant.environment,
        names: Some(name.into()),
        ..TokenRequest::default()
    };
    let maker = (BOOTSTRAP, owner);
    let created = write.enrolment_token_create(&secret::digest(&token), &request, (1, expires_at), maker).await?;
    Ok((created.id, token))
}

/// Quotes `text` as one word of a shell script.
///
/// A word that needs no quotes gets them too. An agent that finds the one-line script in its user-data reads the token
/// from between them.
fn shell_quote(text: &str) -> Result<String> {
    let quoted = shlex::try_quote(text)
        .map_err(|_| Error::Invalid("A value for the bootstrap script holds a NUL character".into()))?;
    Ok(if quoted == text { format!("'{text}'") } else { quoted.into_owned() })
}

#[cfg(test)]
mod tests {
    use super::shell_quote;

    #[test]
    fn a_shell_reads_back_what_was_quoted() {
        for text in ["", "plain", "it's $(echo run) `echo run` \\ \"", "two\nlines!", "^größe"] {
            let script = format!("printf %s {}", shell_quote(text).unwrap());
            let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
            assert_eq!(output.stdout, text.as_bytes(), "{script}");
        }
        assert!(shell_quote("a\0b").is_err());
    }

    #[test]
    fn an_agent_finds_a_quoted_token_in_its_user_data() {
        let token = shell_quote("thw_abc").unwrap();
        let script = format!("#!/bin/sh\nexport THENWARD_TOKEN={token} THENWARD_NAME='web1'; sh </dev/null\n");
        let facts = thenward_wire::user_data::read(script.as_bytes()).unwrap();
        assert_eq!(facts[thenward_model::ca::enrolment::USER_DATA_KEY], "thw_abc");
    }
}
