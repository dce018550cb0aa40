//! `thenward token` and `thenward user`. They work on the server's data, so they need no token themselves.

use thenward_model::access::account::{ApiToken, ApiTokenRequest};
use thenward_model::core::list::{MAX_LIMIT, Paging};
use thenward_model::core::rights::{Access, Rights};
use thenward_services::{Actor, Settings};

use super::output::{headed, print, time};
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
                let asked = ApiTokenRequest { name, rights: Rights { access, nodes, workflows }, expires_in };
                let made = data.open().await?.0.create_token(&Actor::CommandLine, &asked).await?;
                return Ok(print(&format!("{}\n", made.token.unwrap_or_default()))?);
            }
            Self::List(data) => {
                data.open().await?.0.tokens(&Actor::CommandLine, &Paging::first(MAX_LIMIT)).await?.items
            }
            Self::Revoke { id, data } => vec![data.open().await?.0.revoke_token(&Actor::CommandLine, id).await?],
        };
        let row = |it: &ApiToken| {
            vec![
                it.id.to_string(),
                it.name.clone(),
                it.state.to_string(),
                time(Some(it.expires_at)),
                it.rights.to_string(),
            ]
        };
        Ok(print(&headed(&["ID", "NAME", "STATE", "EXPIRES", "RIGHTS"], &tokens, row))?)
    }
}

impl UserCommand {
    pub async fn run(self) -> anyhow::Result<()> {
        let Self::Recover { name, data } = self;
        let (data, _) = data.read()?;
        data.require_in_use()?;
        let (services, _) = data.open().await?;
        let usual = Settings::default();
        let url = LastStart::read(&data).map_or(usual.url.clone(), |start| start.url);
        let user = services.with_settings(Settings { url, ..usual }).recover_admin(&Actor::CommandLine, &name).await?;
        Ok(print(&format!(
            "{} is an admin, and can choose a password at {}\n",
            user.name,
            user.link.unwrap_or_default()
        ))?)
    }
}

fn access(text: &str) -> Result<Access, &'static str> {
    text.to_ascii_lowercase().parse().map_err(|_| "use viewer, operator, signer or admin")
}
