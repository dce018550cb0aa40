//! Saved queries, which everyone shares.

use thenward_core::pool::Lane;
use thenward_core::{Actor, Error, Precondition, Result, version_of};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::name::NameKind;
use thenward_model::core::own_secret;
use thenward_model::core::rights::Permission;
use thenward_model::fleet::query::{QueryText, SavedQuery};
use thenward_model::fleet::secret_names::SecretNames;
use thenward_model::fleet::selector::FactPath;

use super::{Queries, read};

const MAX_QUERIES: usize = 200;
const MAX_QUERY_BYTES: usize = 16 << 10;

impl Queries {
    /// Lists the saved queries in order of name. A limited user gets none, since a query may name any node.
    ///
    /// A query with a secret name in it is left out for an actor who may not read secrets, since it may quote one.
    pub async fn saved_queries(&self, actor: &Actor) -> Result<Vec<SavedQuery>> {
        actor.require(Permission::ReadWithinLimit)?;
        if !actor.may(Permission::Read) {
            return Ok(Vec::new());
        }
        let mut queries = self.core.read().queries().await?;
        if let Some(names) = self.core.hidden_from(actor) {
            queries.retain(|saved| !may_quote_secret(&saved.text.query, names));
        }
        Ok(queries)
    }

    pub async fn saved_query(&self, actor: &Actor, name: &str) -> Result<SavedQuery> {
        let queries = self.saved_queries(actor).await?;
        queries.into_iter().find(|saved| saved.name == name).ok_or_else(|| Error::no_such("query", name))
    }

    /// Saves a query under a name, or deletes the query of that name if `text` is `None`.
    pub async fn save_query(
        &self,
        actor: &Actor,
        name: &str,
        text: Option<&QueryText>,
        expected: &Precondition,
    ) -> Result<()> {
        let who = actor.require(Permission::Operate)?;
        NameKind::Query.check(name)?;
        if let Some(text) = text {
            self.check(text.query.clone()).await?;
        }
        let mut write = self.core.write_for(actor).await?;
        let before = write.queries().await?.into_iter().find(|saved| saved.name == name).map(|saved| saved.text);
        expected.check("query", name, before.as_ref().map(version_of).as_deref())?;
        if !write.query_put(name, text).await? {
            return Err(Error::no_such("query", name));
        }
        if write.queries().await?.len() > MAX_QUERIES {
            return Err(Error::Conflict(format!("There may be at most {MAX_QUERIES} saved queries")));
        }
        let event = match text {
            Some(_) => NewEvent::new(EventKind::QuerySaved, format!("The query “{name}” was saved")),
            None => NewEvent::new(EventKind::QueryDeleted, format!("The query “{name}” was deleted")),
        };
        write.events_append(Some(who), [event.changing(name, before, text)]).await?;
        Ok(write.commit().await?)
    }

    async fn check(&self, query: String) -> Result<()> {
        if query.len() > MAX_QUERY_BYTES {
            return Err(Error::Invalid(format!("A saved query may be at most {} KiB", MAX_QUERY_BYTES >> 10)));
        }
        if own_secret::is_in(query.as_bytes()) {
            return Err(Error::Invalid("The query holds one of Thenward's own tokens, so it is not saved".into()));
        }
        self.core.pool().run(Lane::Query, async move { read(&query.into()).map(drop) }).await
    }
}

fn may_quote_secret(query: &str, names: &SecretNames) -> bool {
    let mut words = query.split(|character: char| !character.is_alphanumeric() && !"_-".contains(character));
    words.any(|word| word.starts_with("parameter") || names.is_secret(&FactPath::top(word)))
}
