//! Tests resources against the condition of a collector, such as `<<| tag == 'web' |>>`.

use serde_json::{Value, json};
use thenward_model::fleet::catalog::Resource;
use thenward_query::{Entity, Query, Row};
use thenward_wire::puppetdb_hash;

/// A collector's condition, parsed as a query of resources.
pub(super) struct CollectorCondition {
    query: Query,
    row: Row,
}

impl CollectorCondition {
    /// Parses a stored condition. The answer is `None` if it is not a valid query.
    pub fn parse(condition: &Value) -> Option<Self> {
        let ast = json!(["extract", "type", condition]);
        let query = Query::read(Some(Entity::Resources), Some(&ast)).ok()?;
        Some(Self { row: Row::for_query(&query), query })
    }

    /// Whether the collector may take a resource, which the caller knows to be of its type.
    pub fn takes(&mut self, resource: &Resource) -> bool {
        describe_resource(&mut self.row, resource);
        self.query.filter.may_hold(&self.row)
    }
}

fn describe_resource(row: &mut Row, resource: &Resource) {
    let parameters = || resource.parameters.clone().unwrap_or_default();
    row.set_text("type", &resource.kind);
    row.set_text("title", &resource.title);
    row.set("exported", || resource.exported);
    row.set_optional_text("file", resource.file.as_deref());
    row.set("line", || resource.line);
    row.set("tags", || resource.tags.as_slice());
    row.set("parameters", parameters);
    row.set("resource", || puppetdb_hash(&json!([resource.kind, resource.title, parameters()])));
}
