//! Finds the collections that a change to exports may affect, by the terms that their conditions require.
//!
//! Thousands of nodes may share one condition, so no query here reads a row for each node. They skip through an index
//! from one distinct value to the next.

use std::collections::BTreeMap;

use serde_json::Value;
use thenward_model::fleet::node::NodeId;

use crate::database::value::{Json, Param};
use crate::{Db, Result, Write};

/// The term of a collection whose own terms have not been worked out. Every search includes it.
pub(super) const UNKNOWN_TERM: i64 = 0;
/// The collections under a term are counted up to this many.
const MAX_COUNTED: i64 = 256;

/// One of the queries with which nodes collect a type of resource.
pub struct CollectorQuery {
    /// A hash that identifies the query.
    pub digest: String,
    pub condition: Value,
}

/// A search among the collections of one type, apart from the exporter's own.
pub struct TermSearch<'a> {
    pub kind: &'a str,
    pub terms: &'a [i64],
    pub exporter: NodeId,
}

impl Db {
    /// About how many collections are stored under a term.
    pub async fn collections_under_term(&mut self, term: i64) -> Result<u64> {
        let sql = "SELECT count(*) AS value FROM (SELECT 1 FROM collection_terms WHERE term = $1 LIMIT $2) AS found";
        self.value(sql, params![term, MAX_COUNTED]).await
    }
}

impl Write {
    /// The distinct queries under these terms, of the collections that a change would have to mark.
    pub async fn collector_queries_to_mark(&mut self, search: &TermSearch<'_>) -> Result<Vec<CollectorQuery>> {
        self.queries_under_terms(search, "is_untried = 0", Vec::new(), None).await
    }

    /// The distinct queries under these terms that the nodes of a role have made, up to `limit`.
    pub async fn collector_queries_of_role(
        &mut self,
        search: &TermSearch<'_>,
        role: Option<&str>,
        limit: Option<u32>,
    ) -> Result<Vec<CollectorQuery>> {
        self.queries_under_terms(search, "role = $5", params![role_text(role)], limit).await
    }

    /// Each role that has collections under these terms, with the terms that it has them under.
    pub async fn collector_terms_by_role(
        &mut self,
        search: &TermSearch<'_>,
    ) -> Result<BTreeMap<Option<String>, Vec<i64>>> {
        let (walk, params) = self.prepare_walk(search, "role", "TRUE").await?;
        let sql = format!("{walk} SELECT term, found FROM walk WHERE found IS NOT NULL");
        let mut by_role = BTreeMap::<_, Vec<_>>::new();
        for (role, term) in self.all(sql, params, |row| Ok((row.get("found")?, row.get("term")?))).await? {
            by_role.entry(role_from(role)).or_default().push(term);
        }
        Ok(by_role)
    }

    /// Marks the answers of these queries as changed, for every node but the exporter. Returns how many it marked.
    pub async fn collections_mark_stale(&mut self, digests: &[String], exporter: NodeId) -> Result<u64> {
        if digests.is_empty() {
            return Ok(0);
        }
        let list = if self.is_sqlite() {
            "(SELECT value FROM json_each($1))"
        } else {
            "(SELECT unnest(translate($1, '[]', '{}')::text[]))"
        };
        let affected = format!("digest IN {list} AND lag <> 1 AND node_id <> $2");
        let params = params![Json(digests), exporter];
        let sql = format!(
            "UPDATE collection_terms SET is_untried = 1
             WHERE (node_id, digest) IN (SELECT node_id, digest FROM collections WHERE {affected})"
        );
        self.execute(sql, params.clone()).await?;
        self.execute(format!("UPDATE collections SET lag = 1 WHERE {affected}"), params).await
    }

    /// Records a node's new role with its collections.
    pub async fn collections_set_role(&mut self, node: NodeId, role: Option<&str>) -> Result<()> {
        self.execute("UPDATE collection_terms SET role = $2 WHERE node_id = $1", params![node, role_text(role)])
            .await?;
        Ok(())
    }

    /// The distinct queries of the rows that meet `restriction`, whose parameters start at `$5`.
    async fn queries_under_terms(
        &mut self,
        search: &TermSearch<'_>,
        restriction: &str,
        restriction_params: Vec<Param>,
        limit: Option<u32>,
    ) -> Result<Vec<CollectorQuery>> {
        let (walk, mut params) = self.prepare_walk(search, "digest", restriction).await?;
        params.extend(params![search.kind, limit.map_or(i64::MAX, i64::from)]);
        params.extend(restriction_params);
        // The condition is NULL for a query of another type, which `UNKNOWN_TERM` can lead to.
        let sql = format!(
            "{walk} SELECT found,
             (SELECT condition FROM collections WHERE type = $3 AND digest = found LIMIT 1) AS condition
             FROM (SELECT DISTINCT found FROM walk WHERE found IS NOT NULL LIMIT $4) AS digests"
        );
        let queries = self.all(sql, params, |row| match row.get::<Option<String>>("condition")? {
            Some(_) => Ok(Some(CollectorQuery { digest: row.get("found")?, condition: row.json("condition")? })),
            None => Ok(None),
        });
        Ok(queries.await?.into_iter().flatten().collect())
    }

    /// Gives a `WITH` clause and its two parameters. Its table `walk` has each `term` with each distinct value of
    /// `column` under that term, as `found`, and then with NULL.
    async fn prepare_walk(
        &mut self,
        search: &TermSearch<'_>,
        column: &str,
        restriction: &str,
    ) -> Result<(String, Vec<Param>)> {
        if !self.is_sqlite() {
            // PostgreSQL overestimates a recursive query, and would take longer to compile it than to run it.
            self.execute("SET LOCAL jit = off", params![]).await?;
        }
        let first_where = |position: &str| {
            format!(
                "(SELECT t.{column} FROM collection_terms t WHERE {position} AND {restriction} AND t.node_id <> $2
                  ORDER BY t.{column} LIMIT 1)"
            )
        };
        let first = first_where("t.term = wanted.term");
        let next = first_where(&format!("t.term = walk.term AND t.{column} > walk.found"));
        let list = self.integer_list_sql("$1");
        let sql = format!(
            "WITH RECURSIVE wanted (term) AS {list}, walk (term, found) AS (
                 SELECT term, {first} FROM wanted UNION ALL SELECT term, {next} FROM walk WHERE found IS NOT NULL)"
        );
        let mut terms = search.terms.to_vec();
        if !terms.contains(&UNKNOWN_TERM) {
            terms.push(UNKNOWN_TERM);
        }
        Ok((sql, params![Json(&terms), search.exporter]))
    }
}

/// A role as `collection_terms` stores it.
pub(super) fn role_text(role: Option<&str>) -> &str {
    role.unwrap_or_default()
}

pub(super) fn role_from(text: String) -> Option<String> {
    (!text.is_empty()).then_some(text)
}
