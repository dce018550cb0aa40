//! The entities that can be queried, and the fields of each.

use thenward_model::core::text::shorten;

use crate::{Field, Refused, Result};

/// One of PuppetDB's entities, which is the kind of row that a query asks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Entity {
    Nodes,
    Inventory,
    Facts,
    Factsets,
    FactNames,
    FactPaths,
    FactContents,
    Resources,
    Edges,
    Catalogs,
    CatalogInputs,
    CatalogInputContents,
    Reports,
    Events,
    Environments,
    Producers,
    Packages,
    PackageInventory,
}

/// The type of a field, which decides the operators and values that a query may use with it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Text,
    Number,
    /// A boolean.
    Flag,
    Time,
    /// A list of strings. A test with `=` or `~` holds if it holds for any one of them.
    Tags,
    /// A list of the keys and array positions that lead to a value inside a fact.
    Path,
    /// A JSON value of any type.
    Value,
    /// A JSON object, whose parts a query can name with dots, as in `facts.os.family`.
    Document,
    /// A field that appears in answers, and cannot be used in a condition or for ordering.
    Opaque,
}

use Kind::{Document, Flag, Number, Opaque, Path, Tags, Text, Time, Value};

/// The fields that a condition can use, but that an answer leaves out by default.
const HIDDEN_FIELDS: [&str; 5] = ["node_state", "latest_report?", "depth", "expires_facts", "expires_facts_updated"];

/// An entity's fields, in groups. Each group is a type, and the names of its fields separated by spaces.
type Fields = &'static [(Kind, &'static str)];

impl Entity {
    /// Finds an entity by its name, written with hyphens or underscores.
    pub fn named(name: &str) -> Result<Self> {
        let unsupported = |_| Refused(format!("The entity “{}” is not supported", shorten(name, 60)));
        name.replace('-', "_").parse().map_err(unsupported)
    }

    fn field_groups(self) -> Fields {
        match self {
            Self::Nodes => &[
                (Text, "certname node_state facts_environment catalog_environment report_environment"),
                (Text, "latest_report_hash latest_report_status latest_report_job_id cached_catalog_status"),
                (Time, "deactivated expired facts_timestamp catalog_timestamp report_timestamp expires_facts_updated"),
                (Flag, "latest_report_noop latest_report_noop_pending latest_report_corrective_change expires_facts"),
            ],
            Self::Inventory => {
                &[(Text, "certname node_state environment"), (Time, "timestamp"), (Document, "facts trusted")]
            }
            Self::Facts => &[(Text, "certname node_state environment name"), (Value, "value")],
            Self::Factsets => &[
                (Text, "certname node_state environment hash producer"),
                (Time, "timestamp producer_timestamp"),
                (Opaque, "facts"),
            ],
            Self::FactNames | Self::Environments | Self::Producers => &[(Text, "name")],
            Self::Packages => &[(Text, "package_name version provider")],
            Self::PackageInventory => &[(Text, "certname node_state package_name version provider")],
            Self::FactPaths => &[(Text, "name type"), (Path, "path"), (Number, "depth")],
            Self::FactContents => &[(Text, "certname node_state environment name"), (Path, "path"), (Value, "value")],
            Self::Resources => &[
                (Text, "certname node_state environment resource type title file"),
                (Flag, "exported"),
                (Number, "line"),
                (Tags, "tags"),
                (Document, "parameters"),
            ],
            Self::Edges => {
                &[(Text, "certname node_state relationship source_type source_title target_type target_title")]
            }
            Self::Catalogs => &[
                (Text, "certname node_state environment version hash"),
                (Text, "transaction_uuid catalog_uuid code_id job_id producer"),
                (Time, "producer_timestamp"),
                (Opaque, "resources edges"),
            ],
            Self::CatalogInputs => {
                &[(Text, "certname node_state catalog_uuid"), (Time, "producer_timestamp"), (Opaque, "inputs")]
            }
            Self::CatalogInputContents => {
                &[(Text, "certname node_state catalog_uuid type name"), (Time, "producer_timestamp")]
            }
            Self::Reports => &[
                (Text, "certname node_state environment hash status type"),
                (Text, "puppet_version configuration_version producer"),
                (Text, "transaction_uuid catalog_uuid code_id job_id cached_catalog_status"),
                (Time, "start_time end_time producer_timestamp receive_time"),
                (Flag, "noop noop_pending corrective_change latest_report?"),
                (Number, "report_format"),
                (Opaque, "metrics logs resource_events"),
            ],
            Self::Events => &[
                (Text, "certname node_state environment report configuration_version"),
                (Text, "status resource_type resource_title"),
                (Text, "name property message file containing_class"),
                (Time, "timestamp run_start_time run_end_time report_receive_time"),
                (Flag, "corrective_change latest_report?"),
                (Number, "line"),
                (Tags, "containment_path"),
                (Value, "old_value new_value"),
            ],
        }
    }

    pub(crate) fn fields(self) -> impl Iterator<Item = (&'static str, Kind)> {
        self.field_groups().iter().flat_map(|(kind, names)| names.split(' ').map(|name| (name, *kind)))
    }

    /// Looks up a field, and returns its name as a static string together with its type.
    pub(crate) fn find_field(self, name: &str) -> Option<(&'static str, Kind)> {
        self.fields().find(|(known, _)| *known == name)
    }

    /// Returns the fields of an answer to a query that has no `extract`.
    pub(crate) fn default_fields(self) -> impl Iterator<Item = Field> {
        self.fields().filter(|(name, _)| !HIDDEN_FIELDS.contains(name)).map(|(name, kind)| Field::plain(name, kind))
    }

    /// Returns a field that the entity is known to have. It panics otherwise, so the name must not come from a query.
    pub(crate) fn known_field(self, name: &str) -> Field {
        let (name, kind) = self.find_field(name).expect("the entity has this field");
        Field::plain(name, kind)
    }

    /// Returns the fields on which an implicit subquery joins two entities: first this entity's, and then those of
    /// `other`.
    pub(crate) fn relation(self, other: Self) -> Option<[&'static [&'static str]; 2]> {
        let has = |entity: Self, name| entity.find_field(name).is_some();
        Some(match (self, other) {
            (Self::Facts, Self::FactContents) | (Self::FactContents, Self::Facts) => [&["certname", "name"]; 2],
            (Self::FactPaths, Self::Facts) => [&["name"]; 2],
            (Self::FactPaths, Self::FactContents) => [&["path"]; 2],
            (Self::Reports, Self::Events) => [&["hash"], &["report"]],
            (Self::Events, Self::Reports) => [&["report"], &["hash"]],
            (Self::Environments, _) if has(other, "environment") => [&["name"], &["environment"]],
            (_, Self::Environments) if has(self, "environment") => [&["environment"], &["name"]],
            (Self::Producers, _) if has(other, "producer") => [&["name"], &["producer"]],
            (_, Self::Producers) if has(self, "producer") => [&["producer"], &["name"]],
            _ if has(self, "certname") && has(other, "certname") => [&["certname"]; 2],
            _ => return None,
        })
    }
}
