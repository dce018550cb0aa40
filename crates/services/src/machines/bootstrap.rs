//! What takes a bare machine to an enrolled node.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use chrono::{DateTime, TimeDelta, Utc};
use thenward_model::ca::enrolment::{TOKEN_PREFIX, TokenRequest};
use thenward_model::executions::protocol::BOOTSTRAP_PATH;
use thenward_model::fleet::role::Choice;
use thenward_model::machines::machine::BOOTSTRAP;
use thenward_store::Write;

use crate::{Error, Result, Services, secret};

#[derive(Default)]
pub struct Bootstrap {
    /// The fleet listener, as machines reach it.
    pub url: String,
    /// None leaves Puppet out.
    pub puppet: Option<BTreeMap<String, String>>,
    pub agent_options: Vec<String>,
}

impl Services {
    /// Anyone may fetch it, so it holds no secret.
    pub fn bootstrap_script(&self) -> String {
        let Bootstrap { url, puppet, agent_options } = &self.settings.bootstrap;
        let settings: String = puppet.iter().flatten().map(|(name, value)| format!("{name} {value}\n")).collect();
        let options: Vec<_> = agent_options.iter().map(|option| quoted(option)).collect();
        let values = [
            ("server", url.as_str()),
            ("download", &format!("{url}{BOOTSTRAP_PATH}/agent")),
            ("ca", self.authority().chain()),
            ("puppet_settings", &settings),
            ("agent_options", &options.join(" ")),
        ]
        .map(|(name, value)| format!("{name}={}\n", quoted(value)));
        include_str!("bootstrap.sh").replacen("# VALUES\n", &values.concat(), 1)
    }

    /// For an SSH host's `bootstrap`: the script, and the token in it.
    pub async fn bootstrap_for(&self, name: &str) -> Result<(String, String)> {
        let mut write = self.store.write().await?;
        let placement = write.node_named(name).await?.ok_or_else(|| Error::no_such("node", name))?.record.placement;
        // A certificate must not vouch for what was only claimed.
        let grant = Choice { role: placement.role.filter(|_| !placement.is_claimed), environment: None };
        let expires_at = write.now() + TimeDelta::hours(1);
        let (_, token) = new_token(&mut write, name, grant, expires_at).await?;
        write.commit().await?;
        Ok((self.user_data(&token, Some(name), placement.environment.as_deref(), true), token))
    }

    /// One line, which trusts only our CA.
    pub(crate) fn user_data(
        &self,
        token: &str,
        name: Option<&str>,
        environment: Option<&str>,
        converges: bool,
    ) -> String {
        let values = [
            ("TOKEN", Some(token)),
            ("NAME", name),
            ("ENVIRONMENT", environment),
            ("WAIT", (!converges).then_some("yes")),
        ];
        let values: String =
            values.iter().filter_map(|(key, value)| Some(format!(" THENWARD_{key}={}", quoted((*value)?)))).collect();
        let ca = BASE64.encode(self.authority().chain());
        let url = quoted(&format!("{}{BOOTSTRAP_PATH}/script", self.settings.bootstrap.url));
        let fetch = format!("curl -fsS --noproxy '*' --retry 8 --retry-connrefused --cacert \"$ca\" {url}");
        format!(
            "#!/bin/sh\nexport{values}; ca=$(mktemp) && echo {ca} | base64 -d >\"$ca\" && script=$({fetch}) && rm \"$ca\" && sh -c \"$script\" </dev/null\n"
        )
    }
}

/// Good once, and for that name only. Gives its id too.
pub(super) async fn new_token(
    write: &mut Write,
    name: &str,
    grant: Choice,
    expires_at: DateTime<Utc>,
) -> Result<(i64, String)> {
    let token = format!("{TOKEN_PREFIX}{}", secret::generate());
    let asked = TokenRequest {
        role: grant.role,
        environment: grant.environment,
        names: Some(name.into()),
        ..TokenRequest::default()
    };
    Ok((write.enrolment_token_create(&secret::digest(&token), &asked, (1, expires_at), BOOTSTRAP).await?.id, token))
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
