//! `thenward token` and `thenward user`. They work on the server's data, so they need no token themselves.

use thenward_model::access::account::{ApiToken, ApiTokenRequest, User};
use thenward_model::access::ownership::Succession;
use thenward_model::core::list::{MAX_LIMIT, Paging};
use thenward_model::core::rights::{Access, Rights};
use thenward_services::{Actor, Precondition, Settings};

use super::output::{print, table_with_headings, time, warn};
use super::owners::warn_of_losses;
use crate::data::DataOptions;
use crate::serve::LastStart;

#[derive(clap::Subcommand)]
pub enum TokenCommand {
    /// Create an API token and print it
    Create {
        #[command(flatten)]
        data: DataOptions,
        /// The name under which the token's actions are recorded
        #[arg(long)]
        name: String,
        #[arg(long, value_name = "viewer|approver|operator|signer|admin", value_parser = access)]
        access: Access,
        /// Limit the token to the nodes that a selector matches
        #[arg(long, value_name = "SELECTOR")]
        nodes: Option<String>,
        /// Limit the token to this workflow; repeatable
        #[arg(long = "workflow", value_name = "NAME")]
        workflows: Option<Vec<String>>,
        /// Let an operator run commands and scripts
        #[arg(long)]
        commands: bool,
        /// How long the token is valid, such as 90d [default: a year]
        #[arg(long, value_name = "LENGTH")]
        expires_in: Option<String>,
        /// The service account that owns the token [default: the command line]
        #[arg(long, value_name = "NAME")]
        owner: Option<String>,
    },
    /// List the newest tokens
    List(DataOptions),
    /// Revoke a token, and end or pause what it owns
    Revoke {
        id: i64,
        /// Give what the token owns to this user or service account instead
        #[arg(long, value_name = "NAME")]
        hand_to: Option<String>,
        #[command(flatten)]
        data: DataOptions,
    },
}

#[derive(clap::Subcommand)]
pub enum UserCommand {
    /// Make NAME an admin, creating the user if needed, and print a link for choosing a password
    Recover {
        name: String,
        #[command(flatten)]
        data: DataOptions,
    },
    /// List the users and service accounts
    List(DataOptions),
    /// Add a service account, which can own tokens and automation but cannot sign in
    AddService {
        name: String,
        #[arg(long, value_name = "viewer|approver|operator|signer|admin", value_parser = access)]
        access: Access,
        /// Limit the account to the nodes that a selector matches
        #[arg(long, value_name = "SELECTOR")]
        nodes: Option<String>,
        /// Limit the account to this workflow; repeatable
        #[arg(long = "workflow", value_name = "NAME")]
        workflows: Option<Vec<String>>,
        /// Let an operator run commands and scripts
        #[arg(long)]
        commands: bool,
        #[command(flatten)]
        data: DataOptions,
    },
    /// Remove a user or a service account, and end or pause what they own
    Remove {
        name: String,
        /// Give what they own to this user or service account instead
        #[arg(long, value_name = "NAME")]
        hand_to: Option<String>,
        #[command(flatten)]
        data: DataOptions,
    },
}

impl TokenCommand {
    pub async fn run(self) -> anyhow::Result<()> {
        let tokens = match self {
            Self::Create { data, name, access, nodes, workflows, commands, expires_in, owner } => {
                let rights = Rights { access, nodes, workflows, commands };
                let request = ApiTokenRequest { name, rights, expires_in, owner };
                let application = data.open().await?;
                let warnings = application.services.rights_warnings(&Actor::CommandLine, &request.rights).await?;
                let created = application.services.accounts.create_token(&Actor::CommandLine, &request).await?;
                warn(&warnings);
                return Ok(print(&format!("{}\n", created.token.unwrap_or_default()))?);
            }
            Self::List(data) => {
                let application = data.open().await?;
                application.services.accounts.tokens(&Actor::CommandLine, &Paging::first(MAX_LIMIT)).await?.items
            }
            Self::Revoke { id, hand_to, data } => {
                let application = data.open().await?;
                let accounts = &application.services.accounts;
                let owned = accounts.owned_by_token(&Actor::CommandLine, id).await?;
                let succession = Succession { hand_to, owned: None };
                let revoked = accounts.revoke_token(&Actor::CommandLine, id, &succession).await?;
                warn_of_losses(&owned.items, succession.hand_to.as_deref());
                vec![revoked]
            }
        };
        let row = |token: &ApiToken| {
            vec![
                token.id.to_string(),
                token.name.clone(),
                token.state.to_string(),
                time(Some(token.expires_at)),
                token.rights.to_string(),
                token.owner.clone().unwrap_or_else(|| "command line".into()),
            ]
        };
        Ok(print(&table_with_headings(&["ID", "NAME", "STATE", "EXPIRES", "RIGHTS", "OWNER"], &tokens, row))?)
    }
}

impl UserCommand {
    pub async fn run(self) -> anyhow::Result<()> {
        let actor = &Actor::CommandLine;
        match self {
            Self::Recover { name, data } => Self::recover(&name, data).await,
            Self::List(data) => {
                let users = data.open().await?.services.accounts.users(actor).await?;
                let row = |user: &User| vec![user.name.clone(), user.sign_in.to_string(), user.rights.to_string()];
                Ok(print(&table_with_headings(&["NAME", "SIGN-IN", "RIGHTS"], &users, row))?)
            }
            Self::AddService { name, access, nodes, workflows, commands, data } => {
                let rights = Rights { access, nodes, workflows, commands };
                let application = data.open().await?;
                let warnings = application.services.rights_warnings(actor, &rights).await?;
                let accounts = &application.services.accounts;
                accounts
                    .put_service_account(actor, &name, rights, &Precondition::Absent, &Succession::default())
                    .await?;
                warn(&warnings);
                Ok(())
            }
            Self::Remove { name, hand_to, data } => {
                let application = data.open().await?;
                let accounts = &application.services.accounts;
                let owned = accounts.owned_by_user(actor, &name, None).await?;
                let succession = Succession { hand_to, owned: None };
                accounts.remove_user(actor, &name, &Precondition::None, &succession).await?;
                warn_of_losses(&owned.items, succession.hand_to.as_deref());
                Ok(())
            }
        }
    }

    async fn recover(name: &str, data: DataOptions) -> anyhow::Result<()> {
        let (data, _) = data.read()?;
        data.require_in_use()?;
        let mut settings = Settings::default();
        if let Some(start) = LastStart::read(&data) {
            settings.url = start.url;
        }
        let application = data.open_with(settings).await?;
        let user = application.services.accounts.recover_admin(&Actor::CommandLine, name).await?;
        let link = user.link.unwrap_or_default();
        Ok(print(&format!("{} is an admin, and can choose a password at {link}\n", user.name))?)
    }
}

fn access(text: &str) -> Result<Access, &'static str> {
    text.to_ascii_lowercase().parse().map_err(|_| "use viewer, approver, operator, signer or admin")
}
