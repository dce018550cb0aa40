//! `thenward owned`, which lists and hands over what accounts own. It works on the server's data.

use thenward_model::access::ownership::{Effect, Handover, Owned, OwnedId};
use thenward_services::Actor;

use super::output::{print, table_with_headings, warn};
use crate::data::DataOptions;

#[derive(clap::Subcommand)]
pub enum OwnedCommand {
    /// List the tokens and automation that have an owner, and what happens to each if its owner is removed
    List {
        #[command(flatten)]
        data: DataOptions,
        /// Only what this user or service account owns, directly or through tokens
        #[arg(long, value_name = "NAME", conflicts_with = "token")]
        user: Option<String>,
        /// Only what this token owns
        #[arg(long, value_name = "ID")]
        token: Option<i64>,
    },
    /// Transfer ownership to a user or a service account
    HandOver {
        #[command(flatten)]
        data: DataOptions,
        #[arg(long, value_name = "NAME")]
        to: String,
        /// The items to transfer, as `thenward owned list` shows them, such as group:web
        #[arg(required = true, value_name = "KIND:ID")]
        items: Vec<OwnedId>,
    },
}

impl OwnedCommand {
    pub async fn run(self) -> anyhow::Result<()> {
        let actor = &Actor::CommandLine;
        match self {
            Self::List { data, user, token } => {
                let application = data.open().await?;
                let accounts = &application.services.accounts;
                let items = match (user, token) {
                    (Some(name), _) => accounts.owned_by_user(actor, &name, None).await?.items,
                    (None, Some(id)) => accounts.owned_by_token(actor, id).await?.items,
                    (None, None) => accounts.all_owned(actor).await?,
                };
                Ok(print(&table_with_headings(&["ITEM", "NAME", "OWNER", "WITHOUT ITS OWNER"], &items, row))?)
            }
            Self::HandOver { data, to, items } => {
                let application = data.open().await?;
                Ok(application.services.accounts.hand_over(actor, &Handover { to, items }).await?)
            }
        }
    }
}

/// Tells what a change to an account has just ended or paused, unless that was handed to someone.
pub fn warn_of_losses(items: &[Owned], hand_to: Option<&str>) {
    let sentence = |item: &Owned| {
        let verb = if item.effect == Effect::Ends { "Ended" } else { "Paused" };
        format!("{verb} the {}", item.kind.label(&item.id, &item.name))
    };
    if hand_to.is_none() {
        warn(&items.iter().map(sentence).collect::<Vec<_>>());
    }
}

fn row(item: &Owned) -> Vec<String> {
    let effect = if item.paused { "is paused".to_owned() } else { item.effect.to_string() };
    vec![format!("{}:{}", item.kind, item.id), item.name.clone(), item.owner.clone(), effect]
}
