//! Saved views of the nodes, which everyone shares.

use thenward_model::core::event::{NewEvent, Subject};
use thenward_model::core::name::NameKind;
use thenward_model::core::rights::Permission;
use thenward_model::fleet::inventory::{SavedView, View};

use super::table::Table;
use crate::{Actor, Error, Result, Services};

const MAX_VIEWS: usize = 200;

impl Services {
    pub async fn views(&self, actor: &Actor) -> Result<Vec<SavedView>> {
        actor.require(Permission::ReadOwn)?;
        // Their selectors may name any node.
        Ok(if actor.may(Permission::Read) { self.store.read().views().await? } else { Vec::new() })
    }

    /// With no view, deletes it.
    pub async fn save_view(&self, actor: &Actor, name: &str, view: Option<&View>) -> Result<()> {
        let who = actor.require(Permission::Operate)?;
        NameKind::View.check(name)?;
        view.map(Table::read).transpose()?;
        let mut write = self.write_for(actor).await?;
        let before = write.views().await?.into_iter().find(|saved| saved.name == name).map(|saved| saved.view);
        if !write.view_put(name, view).await? {
            return Err(Error::no_such("view", name));
        }
        if write.views().await?.len() > MAX_VIEWS {
            return Err(Error::Conflict(format!("There may be at most {MAX_VIEWS} saved views")));
        }
        let what = if view.is_some() { "saved" } else { "deleted" };
        write
            .events_append(
                Some(who),
                [NewEvent::of(Subject::View, what, format!("The view “{name}” was {what}"))
                    .changing(name, before, view)],
            )
            .await?;
        Ok(write.commit().await?)
    }
}
