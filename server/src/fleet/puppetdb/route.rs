//! What a path under `/pdb/query/v4` asks for.

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use thenward_model::core::text::shorten;
use thenward_query::Entity;
use thenward_services::Parent;

use crate::fleet::Refusal;

pub struct Route {
    /// None at the root.
    pub entity: Option<Entity>,
    pub conditions: Vec<Value>,
    pub is_for_active_nodes: bool,
    /// Without which the answer is a 404.
    pub parent: Option<(Parent, String)>,
    pub shape: Shape,
}

#[derive(PartialEq)]
pub enum Shape {
    List,
    /// With what to call it if there is none.
    One(String),
    /// A list inside the one row.
    Inside(String, &'static str),
    Counts,
    AggregateCounts,
}

impl Route {
    pub fn read(path: &str) -> Result<Self, Refusal> {
        let parts: Vec<_> = path
            .split('/')
            .filter(|part| !part.is_empty())
            .map(|part| percent_decode_str(part).decode_utf8_lossy())
            .collect();
        Self::of(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())
    }

    fn of(parts: &[&str]) -> Result<Self, Refusal> {
        let one = |entity, field, what, name| Self {
            shape: Shape::One(format!("{what} {name}")),
            is_for_active_nodes: false,
            ..Self::list(entity).with(field, name)
        };
        let under = |parent, node: &str, rest| {
            Ok(Self { parent: Some((parent, node.to_owned())), ..Self::of(rest)?.with("certname", node) })
        };
        let inside = |hash, field| Self {
            shape: Shape::Inside(format!("report {hash}"), field),
            ..Self::list(Entity::Reports).with("hash", hash)
        };
        Ok(match *parts {
            [] => Self { entity: None, ..Self::list(Entity::Nodes) },
            ["event-counts"] => Self { shape: Shape::Counts, ..Self::list(Entity::Events) },
            ["aggregate-event-counts"] => Self { shape: Shape::AggregateCounts, ..Self::list(Entity::Events) },
            [entity] => Self::list(Entity::named(entity)?),
            ["nodes", node] => one(Entity::Nodes, "certname", "node", node),
            ["factsets", node] => one(Entity::Factsets, "certname", "factset", node),
            ["catalogs", node] => one(Entity::Catalogs, "certname", "catalog", node),
            ["environments", name] => one(Entity::Environments, "name", "environment", name),
            ["facts", name] => Self::list(Entity::Facts).with("name", name),
            ["facts", name, value] => Self::list(Entity::Facts).with("name", name).with("value", value),
            ["resources", kind] => Self::list(Entity::Resources).with("type", kind),
            ["resources", kind, title] => Self::list(Entity::Resources).with("type", kind).with("title", title),
            ["nodes", node, "facts" | "resources", ..] => return under(Parent::Node, node, &parts[2..]),
            ["factsets", node, "facts"] => return under(Parent::Factset, node, &parts[2..]),
            ["catalogs", node, "resources" | "edges", ..] => return under(Parent::Catalog, node, &parts[2..]),
            ["environments", name, "facts" | "resources" | "reports" | "events", ..] => {
                Self::of(&parts[2..])?.with("environment", name)
            }
            ["reports", hash, "events"] => Self::list(Entity::Events).with("report", hash),
            ["reports", hash, "logs"] => inside(hash, "logs"),
            ["reports", hash, "metrics"] => inside(hash, "metrics"),
            _ => return Err(unsupported(&parts.join("/"))),
        })
    }

    fn list(entity: Entity) -> Self {
        let is_for_active_nodes = !matches!(entity, Entity::Catalogs | Entity::Reports | Entity::Events);
        Self { entity: Some(entity), conditions: Vec::new(), is_for_active_nodes, parent: None, shape: Shape::List }
    }

    fn with(mut self, field: &str, value: &str) -> Self {
        self.conditions.push(json!(["=", field, value]));
        self
    }
}

pub fn unsupported(path: &str) -> Refusal {
    Refusal::invalid(format!("The route “{}” is not supported", shorten(path, 120)))
}
