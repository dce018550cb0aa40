//! What each definition was when it was last applied, by which an edit made elsewhere is noticed.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use thenward_core::{Result, Versions, version_of};
use thenward_model::core::apply::{Applied, AppliedState, Kind};
use thenward_store::{Db, Write};

use super::{Id, POLICY_NAME};

const SETTING: &str = "applied";

/// The version of every stored definition.
pub(super) type Stored = BTreeMap<Id, String>;

#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct History(BTreeMap<Kind, BTreeMap<String, Entry>>);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Entry {
    version: String,
    at: DateTime<Utc>,
    by: String,
}

impl History {
    pub async fn read(db: &mut Db) -> Result<Self> {
        Ok(db.setting(SETTING).await?.unwrap_or_default())
    }

    pub async fn save(&self, write: &mut Write) -> Result<()> {
        Ok(write.setting_put(SETTING, self).await?)
    }

    pub fn ids(&self) -> Vec<Id> {
        self.0.iter().flat_map(|(kind, entries)| entries.keys().map(|name| Id::new(*kind, name))).collect()
    }

    /// Says what has become of a definition since it was applied, or gives `None` if it never was.
    pub fn describe(&self, id: &Id, stored: &Stored) -> Option<Applied> {
        let entry = self.0.get(&id.kind)?.get(&id.name)?;
        let state = match stored.get(id) {
            Some(version) if *version == entry.version => AppliedState::AsApplied,
            Some(_) => AppliedState::Edited,
            None => AppliedState::Deleted,
        };
        Some(Applied {
            kind: id.kind,
            name: id.name.clone(),
            state,
            applied_at: entry.at,
            applied_by: entry.by.clone(),
        })
    }

    /// Gives a sentence if changing the definition would undo what someone did without a file.
    pub fn objection(&self, id: &Id, stored: &Stored) -> Option<String> {
        match self.describe(id, stored).map(|applied| applied.state) {
            Some(AppliedState::AsApplied) => None,
            Some(AppliedState::Edited) => Some(format!("The {id} has been edited since it was last applied")),
            Some(AppliedState::Deleted) => Some(format!("The {id} has been deleted since it was last applied")),
            None => stored
                .contains_key(id)
                .then(|| format!("The {id} was not created from a file, and differs from the file being applied")),
        }
    }

    /// Notes that a definition is now as its file says.
    pub fn record(&mut self, id: &Id, version: &str, at: DateTime<Utc>, by: &str) {
        let entries = self.0.entry(id.kind).or_default();
        if entries.get(&id.name).is_none_or(|entry| entry.version != version) {
            entries.insert(id.name.clone(), Entry { version: version.to_owned(), at, by: by.to_owned() });
        }
    }

    pub fn forget(&mut self, id: &Id) {
        self.0.entry(id.kind).or_default().remove(&id.name);
    }
}

pub(super) async fn stored_versions(db: &mut Db) -> Result<Stored> {
    let policy = thenward_ca::policy_version(db).await?.map(|version| (POLICY_NAME.to_owned(), version));
    let by_kind = [
        (Kind::Destination, thenward_automation::destination_versions(db).await?),
        (Kind::Policy, Versions::from_iter(policy)),
        (Kind::Workflow, thenward_executions::workflow_versions(db).await?),
        (Kind::Check, thenward_machines::check_versions(db).await?),
        (Kind::Group, thenward_machines::group_versions(db).await?),
        (Kind::Role, versions_of(db.roles().await?)),
        (Kind::Trait, versions_of(db.traits().await?)),
    ];
    let with_ids = |(kind, versions): (Kind, Versions)| {
        versions.into_iter().map(move |(name, version)| (Id { kind, name }, version))
    };
    Ok(by_kind.into_iter().flat_map(with_ids).collect())
}

fn versions_of(definitions: BTreeMap<String, impl Serialize>) -> Versions {
    definitions.into_iter().map(|(name, definition)| (name, version_of(&definition))).collect()
}
