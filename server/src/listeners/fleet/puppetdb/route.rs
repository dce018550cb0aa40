//! What a path under `/pdb/query/v4` asks for.

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use thenward_model::core::text::shorten;
use thenward_query::Entity;
use thenward_services::Parent;

use crate::listeners::fleet::TextError;

pub struct Route {
    /// The entity that the path names. At the root there is none, and the query names it.
    pub entity: Option<Entity>,
    /// The conditions that the path adds to the query, in PuppetDB's AST.
    pub conditions: Vec<Value>,
    /// Whether deactivated nodes are left out unless the query asks for them.
    pub is_for_active_nodes: bool,
    /// A record of a node that must exist, or else the answer is a 404.
    pub parent: Option<(Parent, String)>,
    /// The route of an environment, a producer or a report that must exist, or else the answer is a 404.
    pub container: Option<Box<Route>>,
    pub shape: Shape,
}

/// The form of the answer.
#[derive(PartialEq)]
pub enum Shape {
    List,
    /// A single row. The text names the row in the 404 that is given if there is none.
    One(String),
    /// A list in one field of a single row. The values are the row's name for a 404, and the field.
    Inside(String, &'static str),
    Counts,
    AggregateCounts,
}

impl Route {
    pub fn read(path: &str) -> Result<Self, TextError> {
        let parts: Vec<_> = path
            .split('/')
            .filter(|part| !part.is_empty())
            .map(|part| percent_decode_str(part).decode_utf8_lossy())
            .collect();
        Self::from_parts(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())
    }

    pub fn is_for_counts(&self) -> bool {
        matches!(self.shape, Shape::Counts | Shape::AggregateCounts)
    }

    fn from_parts(parts: &[&str]) -> Result<Self, TextError> {
        let one = |entity, field, what, name| Self {
            shape: Shape::One(format!("{what} {name}")),
            is_for_active_nodes: false,
            ..Self::list(entity).where_equal(field, name)
        };
        let under_node = |parent, node: &str, rest| {
            Ok(Self {
                parent: Some((parent, node.to_owned())),
                ..Self::from_parts(rest)?.where_equal("certname", node)
            })
        };
        let inside = |field, rest: &[&str]| {
            let container = Some(Self::from_parts(&parts[..2])?.into());
            Ok(Self { container, ..Self::from_parts(rest)?.where_equal(field, parts[1]) })
        };
        let report_field = |hash, field| Self {
            shape: Shape::Inside(format!("report {hash}"), field),
            ..Self::list(Entity::Reports).where_equal("hash", hash)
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
            ["producers", name] => one(Entity::Producers, "name", "producer", name),
            ["reports", hash] => one(Entity::Reports, "hash", "report", hash),
            ["package-inventory", node] => Self::list(Entity::PackageInventory).where_equal("certname", node),
            ["facts", name] => Self::list(Entity::Facts).where_equal("name", name),
            ["facts", name, value] => Self::list(Entity::Facts).where_equal("name", name).where_equal("value", value),
            ["resources", kind] => Self::list(Entity::Resources).where_equal("type", kind),
            ["resources", kind, title] => {
                Self::list(Entity::Resources).where_equal("type", kind).where_equal("title", title)
            }
            ["nodes", node, "facts" | "resources", ..] => return under_node(Parent::Node, node, &parts[2..]),
            ["factsets", node, "facts"] => return under_node(Parent::Factset, node, &parts[..1]),
            ["catalogs", node, "resources" | "edges", ..] => return under_node(Parent::Catalog, node, &parts[2..]),
            ["environments", _, "facts" | "resources" | "reports" | "events", ..] => {
                return inside("environment", &parts[2..]);
            }
            ["producers", _, "factsets" | "catalogs" | "reports", ..] => return inside("producer", &parts[2..]),
            ["reports", _, "events"] => return inside("report", &parts[2..]),
            ["reports", hash, "logs"] => report_field(hash, "logs"),
            ["reports", hash, "metrics"] => report_field(hash, "metrics"),
            _ => return Err(unsupported(&parts.join("/"))),
        })
    }

    fn list(entity: Entity) -> Self {
        let is_for_active_nodes = !matches!(entity, Entity::Catalogs | Entity::Reports | Entity::Events);
        Self {
            entity: Some(entity),
            conditions: Vec::new(),
            is_for_active_nodes,
            parent: None,
            container: None,
            shape: Shape::List,
        }
    }

    fn where_equal(mut self, field: &str, value: &str) -> Self {
        self.conditions.push(json!(["=", field, value]));
        self
    }
}

pub fn unsupported(path: &str) -> TextError {
    TextError::invalid(format!("The route “{}” is not supported", shorten(path, 120)))
}
