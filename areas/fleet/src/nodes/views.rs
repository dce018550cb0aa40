//! Saved views of the table of nodes, which everyone shares.

use thenward_core::{Actor, Error, Precondition, Result, version_of};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::name::NameKind;
use thenward_model::core::rights::Permission;
use thenward_model::fleet::inventory::{SavedView, View};

use super::Nodes;
use super::table::Table;

const MAX_VIEWS: usize = 200;

impl Nodes {
    /// Lists the saved views in order of name. A limited user gets none, since a view's selector may name any node.
    ///
    /// A view that selects or sorts by a fact which is hidden from the actor is left out, since it may quote a value.
    pub async fn views(&self, actor: &Actor) -> Result<Vec<SavedView>> {
        actor.require(Permission::ReadWithinLimit)?;
        if !actor.may(Permission::Read) {
            return Ok(Vec::new());
        }
        let mut views = self.core.read().views().await?;
        if let Some(names) = self.core.hidden_from(actor) {
            let uses_secret = |table: Table| names.is_any_secret(&table.needs().facts);
            views.retain(|saved| !Table::parse(&saved.view).is_ok_and(uses_secret));
        }
        Ok(views)
    }

    pub async fn view(&self, actor: &Actor, name: &str) -> Result<SavedView> {
        let views = self.views(actor).await?;
        views.into_iter().find(|saved| saved.name == name).ok_or_else(|| Error::no_such("view", name))
    }

    /// Saves a view under a name, or deletes the view of that name if `view` is `None`.
    pub async fn save_view(
        &self,
        actor: &Actor,
        name: &str,
        view: Option<&View>,
        expected: &Precondition,
    ) -> Result<()> {
        let who = actor.require(Permission::Operate)?;
        NameKind::View.check(name)?;
        if let Some(view) = view {
            Table::parse(view)?;
        }
        let mut write = self.core.write_for(actor).await?;
        let before = write.views().await?.into_iter().find(|saved| saved.name == name).map(|saved| saved.view);
        expected.check("view", name, before.as_ref().map(version_of).as_deref())?;
        if !write.view_put(name, view).await? {
            return Err(Error::no_such("view", name));
        }
        if write.views().await?.len() > MAX_VIEWS {
            return Err(Error::Conflict(format!("There may be at most {MAX_VIEWS} saved views")));
        }
        let event = match view {
            Some(_) => NewEvent::new(EventKind::ViewSaved, format!("The view “{name}” was saved")),
            None => NewEvent::new(EventKind::ViewDeleted, format!("The view “{name}” was deleted")),
        };
        write.events_append(Some(who), [event.changing(name, before, view)]).await?;
        Ok(write.commit().await?)
    }
}
