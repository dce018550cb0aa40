//! Nodes as targets for Prometheus's HTTP service discovery.

use std::collections::BTreeMap;

use thenward_model::core::rights::Permission;
use thenward_model::executions::workflow::as_text;
use thenward_model::fleet::inventory::{Discovery, TargetGroup};
use thenward_model::fleet::selector::Property::{Environment, Name, Presence, Role, State};

use super::selector;
use super::table::fact_path;
use crate::{Actor, Result, Services};

const NODE_EXPORTER_PORT: u16 = 9100;

impl Services {
    /// A node that lacks the fact for its address is left out.
    pub async fn discover(&self, actor: &Actor, asked: &Discovery) -> Result<Vec<TargetGroup>> {
        actor.require(Permission::ReadOwn)?;
        let selector = selector(asked.q.as_deref())?;
        let address = asked.address.as_deref().map(fact_path).transpose()?;
        let fleet = self.fleet_for(actor, &[selector.fact_paths(), address.as_slice()].concat()).await?;
        let groups = fleet.matching(&selector).filter_map(|row| {
            let host = address
                .as_ref()
                .map_or(Some(row.node.name.clone()), |path| fleet.column(path).get(&row.node.id).map(as_text))?;
            let host = if host.contains(':') { format!("[{host}]") } else { host };
            let label = |own: thenward_model::fleet::selector::Property| {
                Some((format!("__meta_thenward_{}", <&str>::from(own)), own.of(&row.node)?.to_owned()))
            };
            let labels: BTreeMap<_, _> =
                [Name, Role, Environment, State, Presence].into_iter().filter_map(label).collect();
            Some(TargetGroup { targets: vec![format!("{host}:{}", asked.port.unwrap_or(NODE_EXPORTER_PORT))], labels })
        });
        Ok(groups.collect())
    }
}
