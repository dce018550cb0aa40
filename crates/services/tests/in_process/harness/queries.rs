//! Asks PuppetDB's queries.

use futures_util::TryStreamExt;
use serde_json::Value;
use thenward_query::{Query, pql};
use thenward_services::ReplyForm;

use super::{ADMIN, Site};

impl Site {
    /// Answers a query in PQL.
    pub async fn query(&self, text: &str) -> Vec<Value> {
        self.rows_of(Query::read(None, Some(&pql::parse(text).unwrap())).unwrap()).await
    }

    pub async fn rows_of(&self, query: Query) -> Vec<Value> {
        let reply = self.services.puppetdb.query_puppetdb(ADMIN, query, ReplyForm::List).await.unwrap();
        serde_json::from_slice(&reply.chunks.try_concat().await.unwrap()).unwrap()
    }
}
