//! `thenward token` and `thenward user`. They work on the server's data, so they need no token themselves.

use thenward_model::access::account::{ApiToken, ApiTokenRequest};
use thenward_model::core::list::{MAX_LIMIT, Paging};
use thenward_model::core::rights::{Access, Rights};
use thenward_services::{Actor, Settings};

use super::output::{print, table_with_headings, time, warn};
use crate::data::DataOptions;
use crate::serve::LastStart;

#[derive(clap::Subcommand)]
pub enum TokenCommand {
    /// Make a token and print it
    Create {
        #[command(flatten)]
        data: DataOptions,
        /// What the token's actions are recorded under
        #[arg(long)]
        name: String,
        #[arg(long, value_name = "viewer|operator|signer|admin", value_parser = access)]
        access: Access,
        /// Limit it to the nodes that a selector matches
        #[arg(long, value_name = "SELECTOR")]
        nodes: Option<String>,
        /// Limit it to this workflow; repeatable
        #[arg(long = "workflow", value_name = "NAME")]
        workflows: Option<Vec<String>>,
        /// Such as 90d [default: a year]
        #[arg(long, value_name = "LENGTH")]
        expires_in: Option<String>,
    },
    /// List the newest tokens
    List(DataOptions),
    /// Revoke a token
    Revoke {
        id: i64,
        #[command(flatten)]
        data: DataOptions,
    },
}

#[derive(clap::Subcommand)]
pub enum UserCommand {
    /// Make NAME an admin, new or not, and print a link for choosing a password
    Recover {
        name: String,
        #[command(flatten)]
        data: DataOptions,
    },
}

impl TokenCommand {
    pub async fn run(self) -> anyhow::Result<()> {
        let tokens = match self {
            Self::Create { data, name, access, nodes, workflows, expires_in } => {
                let request = ApiTokenRequest { name, rights: Rights { access, nodes, workflows }, expires_in };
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
            Self::Revoke { id, data } => {
                let application = data.open().await?;
                vec![application.services.accounts.revoke_token(&Actor::CommandLine, id).await?]
            }
        };
        let row = |token: &ApiToken| {
            vec![
                token.id.to_string(),
                token.name.clone(),
                token.state.to_string(),
                time(Some(token.expires_at)),
                token.rights.to_string(),
            ]
        };
        Ok(print(&table_with_headings(&["ID", "NAME", "STATE", "EXPIRES", "RIGHTS"], &tokens, row))?)
    }
}

impl UserCommand {
    pub async fn run(self) -> anyhow::Result<()> {
        let Self::Recover { name, data } = self;
        let (data, _) = data.read()?;
        data.require_in_use()?;
        let mut settings = Settings::default();
        if let Some(start) = LastStart::read(&data) {
            settings.url = start.url;
        }
        let application = data.open_with(settings).await?;
        let user = application.services.accounts.recover_admin(&Actor::CommandLine, &name).await?;
        let link = user.link.unwrap_or_default();
        Ok(print(&format!("{} is an admin, and can choose a password at {link}\n", user.name))?)
    }
}

fn access(text: &str) -> Result<Access, &'static str> {
    text.to_ascii_lowercase().parse().map_err(|_| "use viewer, operator, signer or admin")
}
