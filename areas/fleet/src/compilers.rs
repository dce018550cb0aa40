//! The token with which a Puppet Server is connected, and the faults of Puppet Servers that their requests show.

use std::num::NonZeroU32;
use std::sync::LazyLock;

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use thenward_core::owners::owner_may;
use thenward_core::{Actor, Error, RateLimit, Result, secret};
use thenward_model::access::account::AccountId;
use thenward_model::core::audit::Change;
use thenward_model::core::rights::Permission;
use thenward_model::fleet::source::{CompilerFault, CompilerWarning, ConnectionToken};

use crate::Sources;

const TOKEN_SETTING: &str = "connection-token";
const TOKEN_LIFETIME: TimeDelta = TimeDelta::hours(1);
const WARNINGS_SETTING: &str = "compiler-warnings";
const WARNING_LIFETIME: TimeDelta = TimeDelta::hours(1);
const MAX_WARNINGS: usize = 10;

/// A compiler sends several requests for each compile, and only a few of them need be written down.
static NOTES_BY_NAME: LazyLock<RateLimit<String>> = LazyLock::new(|| RateLimit::per_minute(NonZeroU32::MIN));

/// What a valid token for `thenward connect` stands for. It is stored, and only the latest token is valid.
#[derive(Serialize, Deserialize)]
pub struct ConnectionGrant {
    digest: String,
    made_by: String,
    owner: Option<AccountId>,
    expires_at: DateTime<Utc>,
}

impl Sources {
    /// Makes a token for `thenward connect`. `chain` is that of this server's CA, which the command must recognise.
    pub async fn create_connection_token(&self, actor: &Actor, chain: &str) -> Result<ConnectionToken> {
        let who = actor.require(Permission::Administer)?;
        let token = secret::for_link();
        let mut write = self.core.write_for(actor).await?;
        let expires_at = write.now() + TOKEN_LIFETIME;
        let grant = ConnectionGrant {
            digest: secret::digest(&token),
            made_by: who.to_owned(),
            owner: actor.as_owner(),
            expires_at,
        };
        write.setting_put(TOKEN_SETTING, &grant).await?;
        let change = Change::new("connection token", (), expires_at);
        write.audit_append("token.created", "A token for connecting Puppet Servers was made", &change).await?;
        write.commit().await?;
        Ok(ConnectionToken { token, ca_digest: secret::digest(chain.trim()), expires_at })
    }

    /// Accepts the latest token for an hour, as long as its owner is an admin.
    pub async fn check_connection_token(&self, token: &str) -> Result<ConnectionGrant> {
        let stored: Option<ConnectionGrant> = self.core.read().setting(TOKEN_SETTING).await?;
        let valid = stored.filter(|it| it.digest == secret::digest(token) && self.core.now() < it.expires_at);
        match valid {
            Some(grant) if owner_may(&mut self.core.read(), grant.owner, Permission::Administer).await? => Ok(grant),
            _ => Err(Error::Unauthenticated(
                "The token is not valid, or over an hour old. Create a new one on the Sources page",
            )),
        }
    }

    pub async fn audit_connection(&self, grant: &ConnectionGrant, compiler: &str, has_new_ca: bool) -> Result<()> {
        let with_ca = if has_new_ca { ", and its CA," } else { "" };
        let summary = format!("The Puppet Server {compiler}{with_ca} connected with a token of {}", grant.made_by);
        self.audit_compiler(&Actor::CommandLine, "compiler.connected", compiler, &summary).await
    }

    pub async fn audit_disconnection(&self, actor: &Actor) -> Result<()> {
        let compiler = actor.require(Permission::Submit)?;
        let summary = format!("The Puppet Server {compiler} disconnected");
        self.audit_compiler(actor, "compiler.disconnected", compiler, &summary).await
    }

    /// Remembers a fault for the overview. A failure is only logged, since it must not change the request's answer.
    pub async fn note_compiler_fault(&self, name: &str, fault: CompilerFault) {
        if NOTES_BY_NAME.allows(&name.to_owned())
            && let Err(error) =
                self.store_warning(CompilerWarning { name: name.into(), fault, at: self.core.now() }).await
        {
            error.log();
        }
    }

    /// The faults that compilers have shown in the last hour, apart from a missing name that has been added since.
    pub async fn compiler_warnings(&self, actor: &Actor) -> Result<Vec<CompilerWarning>> {
        actor.require(Permission::Read)?;
        let mut warnings: Vec<CompilerWarning> = self.core.read().setting(WARNINGS_SETTING).await?.unwrap_or_default();
        let is_named = |name| self.core.names().compilers.contains(name);
        let is_current = |warning: &CompilerWarning| self.core.now() < warning.at + WARNING_LIFETIME;
        warnings.retain(is_current);
        Ok(warnings.iter().filter(|it| is_named(&it.name) != (it.fault == CompilerFault::NotNamed)).cloned().collect())
    }

    async fn store_warning(&self, warning: CompilerWarning) -> Result<()> {
        tracing::warn!("{warning}");
        let mut write = self.core.write().await?;
        let mut warnings: Vec<CompilerWarning> = write.setting(WARNINGS_SETTING).await?.unwrap_or_default();
        warnings.retain(|other| other.name != warning.name);
        warnings.insert(0, warning);
        warnings.truncate(MAX_WARNINGS);
        write.setting_put(WARNINGS_SETTING, &warnings).await?;
        Ok(write.commit().await?)
    }

    async fn audit_compiler(&self, actor: &Actor, action: &'static str, compiler: &str, summary: &str) -> Result<()> {
        let mut write = self.core.write_for(actor).await?;
        write.audit_append(action, summary, &Change::new(compiler, (), ())).await?;
        Ok(write.commit().await?)
    }
}
