//! The Puppet Servers, as what they have sent shows them.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use thenward_model::core::rights::Permission;
use thenward_model::core::server::{Compiler, CompilerCertificate};
use thenward_model::fleet::node::NodeState;
use thenward_store::NodeRow;

use crate::{Actor, Result, Services};

/// With `puppet apply`, each node is its own compiler.
const MAX_COMPILERS: usize = 200;

#[derive(Default)]
struct Tally {
    compiler: Compiler,
    /// When each of its code versions was compiled.
    compiled_at: BTreeMap<String, DateTime<Utc>>,
}

impl Services {
    /// The busiest first. One that is named as a compiler is there before it has sent anything.
    pub async fn compilers(&self, actor: &Actor) -> Result<Vec<Compiler>> {
        actor.require(Permission::Read)?;
        let mut compilers: Vec<_> = {
            let fleet = self.fleet(&[]).await?;
            let mut tallies: BTreeMap<_, _> =
                self.settings.compilers.iter().map(|name| (name, Tally::default())).collect();
            fleet.active().for_each(|row| count(&mut tallies, row));
            tallies.into_iter().map(|(name, tally)| Compiler { name: name.clone(), ..tally.compiler }).collect()
        };
        compilers.sort_by_key(|compiler| std::cmp::Reverse(compiler.nodes));
        compilers.truncate(MAX_COMPILERS);
        for compiler in &mut compilers {
            compiler.certificate = self.store.read().certificate_last_issued(&compiler.name).await?.map(|it| {
                CompilerCertificate { state: it.state, alt_names: it.claims.alt_names, expires_at: it.expires_at }
            });
        }
        Ok(compilers)
    }
}

fn count<'a>(tallies: &mut BTreeMap<&'a String, Tally>, NodeRow { node, record }: &'a NodeRow) {
    for stamp in record.stamps() {
        let Some(name) = &stamp.producer else { continue };
        let contact = &mut tallies.entry(name).or_default().compiler.last_contact;
        *contact = Some(stamp.received_at).max(*contact);
    }
    if let Some(Tally { compiler, .. }) = node.compiler.as_ref().and_then(|name| tallies.get_mut(name)) {
        compiler.nodes += 1;
        compiler.failing += u64::from(matches!(node.state, NodeState::Failed | NodeState::StaleCatalog));
    }
    let header = &record.catalog_header;
    if let Some(stamp) = &record.catalog
        && let Some(tally) = stamp.producer.as_ref().and_then(|name| tallies.get_mut(name))
        && let Some((environment, version)) =
            stamp.environment.as_ref().zip(header.code_id.as_ref().or(header.version.as_ref()))
        && tally.compiled_at.get(environment).is_none_or(|at| *at < stamp.produced_at)
    {
        tally.compiled_at.insert(environment.clone(), stamp.produced_at);
        tally.compiler.code_versions.insert(environment.clone(), version.clone());
    }
}
