//! Tests resources against the condition of a collector, such as `<<| tag == 'web' |>>`.

use serde_json::{Value, json};
use thenward_model::fleet::catalog::Resource;
use thenward_query::{Entity, Query, Row};

use crate::puppetdb::describe_resource;

/// A collector's condition, parsed as a query of resources.
pub(crate) struct CollectorCondition(Query);

impl CollectorCondition {
    /// Parses a stored condition. The answer is `None` if it is not a valid query.
    pub fn parse(condition: &Value) -> Option<Self> {
        let ast = json!(["extract", "type", condition]);
        Query::read(Some(Entity::Resources), Some(&ast)).ok().map(Self)
    }

    /// Whether the collector may take any of these resources, which the caller knows to be of its type.
    pub fn matches_any(&self, resources: &[&Resource]) -> bool {
        let mut row = Row::for_query(&self.0);
        resources.iter().any(|resource| {
            describe_resource(&mut row, resource);
            self.0.filter.may_hold(&row)
        })
    }
}
