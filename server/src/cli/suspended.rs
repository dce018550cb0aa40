//! `thenward suspended`. It works on the server's data, since a restore has suspended every token.

use thenward_model::access::suspension::{Suspended, SuspendedId};
use thenward_services::{Actor, describe_counts};

use super::output::{print, table_with_headings};
use crate::data::DataOptions;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the users and tokens that a restore has suspended
    List(DataOptions),
    /// Reactivate suspended users and tokens
    Confirm {
        /// The users and tokens, as `thenward suspended list` shows them, such as user:2 or api_token:3
        #[arg(value_name = "ID", required_unless_present = "all")]
        ids: Vec<SuspendedId>,
        /// Confirm every suspended user and token, even those that were removed after the backup was made
        #[arg(long, conflicts_with = "ids")]
        all: bool,
        #[command(flatten)]
        data: DataOptions,
    },
    /// Remove users, and revoke tokens
    Remove {
        /// The users and tokens, as `thenward suspended list` shows them, such as user:2 or api_token:3
        #[arg(value_name = "ID", required = true)]
        ids: Vec<SuspendedId>,
        #[command(flatten)]
        data: DataOptions,
    },
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        let actor = &Actor::CommandLine;
        let (Self::List(data) | Self::Confirm { data, .. } | Self::Remove { data, .. }) = &self;
        let (data, _) = data.clone().read()?;
        data.require_in_use()?;
        let services = data.open().await?.services;
        let suspended = services.suspensions.suspended(actor).await?;
        let text = match self {
            Self::List(_) | Self::Confirm { all: true, .. } if suspended.is_empty() => "Nothing is suspended\n".into(),
            Self::List(_) => table_with_headings(&["ID", "NAME", "OWNER", "ALLOWS"], &suspended, row),
            Self::Confirm { ids, all, .. } => {
                let ids = if all { suspended.iter().map(|item| item.id).collect() } else { ids };
                format!("Confirmed {}\n", describe_counts(&services.suspensions.confirm(actor, &ids).await?))
            }
            Self::Remove { ids, .. } => {
                format!("Removed {}\n", describe_counts(&services.remove_suspended(actor, &ids).await?))
            }
        };
        Ok(print(&text)?)
    }
}

fn row(item: &Suspended) -> Vec<String> {
    vec![item.id.to_string(), item.name.clone(), item.owner.clone().unwrap_or_default(), item.allows.clone()]
}
