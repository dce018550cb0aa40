//! Records what compiles collect, and marks it as out of date when exports change. All of it is under the writer lock.

use std::collections::{BTreeSet, HashMap};

use thenward_core::Result;
use thenward_model::fleet::catalog::Resource;
use thenward_model::fleet::node::{Node, NodeId};
use thenward_query::Collector;
use thenward_store::{CollectorQuery, TermSearch, Write};

use super::export_index::ExportIndex;
use super::terms::{Requirement, Term, type_term};

/// This many of a role's conditions are tried before all are read, since one match shows that the role collects.
const CONDITIONS_TRIED_FIRST: u32 = 4;

/// Records that a compile for `node` has made a query.
pub(crate) async fn record_collection(
    write: &mut Write,
    node: &Node,
    digest: &str,
    collector: &Collector,
) -> Result<()> {
    let terms = choose_terms(write, collector).await?;
    Ok(write.collection_open(node, digest, collector, &terms).await?)
}

/// Chooses the terms under which a collection is stored: those that the fewest others are stored under.
///
/// With `tag == 'backup' and tag == $fqdn` on every node, all but the first node therefore get their own name.
async fn choose_terms(write: &mut Write, collector: &Collector) -> Result<BTreeSet<Term>> {
    let requirement = Requirement::of(&collector.kind, &collector.condition);
    let mut counts = HashMap::new();
    for term in requirement.terms() {
        counts.insert(term, write.collections_under_term(term).await?);
    }
    let terms = requirement.cheapest_terms(&|term| counts[&term]);
    Ok(terms.unwrap_or_else(|| vec![type_term(&collector.kind)]).into_iter().collect())
}

/// Marks the collections of other nodes that include a changed resource, and gives the roles of those nodes.
///
/// The roles include those whose collections were marked already.
pub(crate) async fn outdate_collections(
    write: &mut Write,
    exporter: NodeId,
    kind: &str,
    changed: &[&Resource],
) -> Result<BTreeSet<Option<String>>> {
    let index = ExportIndex::new(kind, changed);
    let mut verdicts = HashMap::new();
    let mut is_affected = |query: &CollectorQuery| {
        *verdicts.entry(query.digest.clone()).or_insert_with(|| index.has_match(&query.condition))
    };

    let terms_by_role = write.collector_terms_by_role(&TermSearch { kind, terms: &index.terms(), exporter }).await?;
    let mut roles = BTreeSet::new();
    let mut terms_in_use = BTreeSet::<Term>::new();
    for (role, terms) in terms_by_role {
        let search = TermSearch { kind, terms: &terms, exporter };
        for limit in [Some(CONDITIONS_TRIED_FIRST), None] {
            if write.collector_queries_of_role(&search, role.as_deref(), limit).await?.iter().any(&mut is_affected) {
                terms_in_use.extend(&terms);
                roles.insert(role);
                break;
            }
        }
    }
    if roles.is_empty() {
        return Ok(roles);
    }

    let search = TermSearch { kind, terms: &Vec::from_iter(terms_in_use), exporter };
    let queries = write.collector_queries_to_mark(&search).await?;
    let digests: Vec<_> = queries.into_iter().filter(is_affected).map(|query| query.digest).collect();
    write.collections_mark_stale(&digests, exporter).await?;
    Ok(roles)
}
