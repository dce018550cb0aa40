//! Many nodes at once: with facts as columns, in any order, as CSV, or counted by a value.

use std::cmp::Ordering;
use std::collections::HashMap;

use chrono::SecondsFormat;
use serde_json::Value;
use thenward_model::core::list::{List, Paging};
use thenward_model::core::rights::Permission;
use thenward_model::core::text::shorten;
use thenward_model::executions::workflow::as_text;
use thenward_model::fleet::inventory::{Distribution, ListedNode, ValueCount, View};
use thenward_model::fleet::node::Node;
use thenward_model::fleet::selector::{Attribute, FactPath, Property, Selector, literal};

use super::{Fleet, pick, selector};
use crate::csv::Csv;
use crate::{Actor, Error, Result, Services, sliced_page};

const MAX_COLUMNS: usize = 20;
const VALUES_SHOWN: usize = 100;

/// A [`View`], checked.
pub(super) struct Table {
    selector: Selector,
    columns: Vec<FactPath>,
    /// With whether it is descending.
    order: Option<(SortKey, bool)>,
}

enum SortKey {
    LastRun,
    Attribute(Attribute),
}

/// Numbers come first, by size, even where they are sent as text.
#[derive(PartialEq, PartialOrd)]
enum Rank<'a> {
    Number(f64),
    Text(std::borrow::Cow<'a, str>),
}

impl Services {
    /// By name, unless the view says otherwise.
    pub async fn nodes(&self, actor: &Actor, view: &View, paging: &Paging) -> Result<List<ListedNode>> {
        actor.require(Permission::ReadOwn)?;
        let table = Table::read(view)?;
        let fleet = self.fleet_for(actor, &table.deciding_facts()).await?;
        let nodes = table.rows(&fleet);
        let page = if table.order.is_some() {
            let (start, size) = sliced_page(paging)?;
            List::slice(nodes, start, size)
        } else {
            // A name keeps its place while nodes come and go.
            let start = nodes.partition_point(|node| Some(&node.name) <= paging.cursor.as_ref());
            let page = List::slice(nodes, start, paging.size());
            List { next: page.next.and(page.items.last()).map(|node| node.name.clone()), ..page }
        };
        let mut page = page.map(|node| ListedNode { node: node.clone(), columns: Default::default() });
        drop(fleet);
        // A page's own facts are far quicker to read than a new column of the whole fleet.
        let shown: Vec<_> =
            page.items.iter().map(|listed| listed.node.id).filter(|_| !table.columns.is_empty()).collect();
        for (id, documents) in self.store.read().facts_of_each(&shown).await? {
            let cells = table.columns.iter().zip(documents.read(|facts| pick(&table.columns, facts))?);
            if let Some(listed) = page.items.iter_mut().find(|listed| listed.node.id == id) {
                listed.columns = cells.filter_map(|(path, value)| Some((path.to_string(), value?))).collect();
            }
        }
        Ok(page)
    }

    pub async fn nodes_csv(&self, actor: &Actor, view: &View) -> Result<Vec<u8>> {
        use Property::{CodeVersion, Environment, Name, Presence, Role, State};
        actor.require(Permission::ReadOwn)?;
        let table = Table::read(view)?;
        let own = [Name, State, Role, Environment, Presence, CodeVersion];
        let headings = own.map(<&str>::from).into_iter().chain(["last_run"]).map(str::to_owned);
        let mut csv = Csv::new(headings.chain(table.columns.iter().map(|path| format!("facts.{path}"))))?;
        let fleet = self.fleet_for(actor, &[table.deciding_facts(), table.columns.clone()].concat()).await?;
        for node in table.rows(&fleet) {
            let last_run = node.last_run_at.map(|at| at.to_rfc3339_opts(SecondsFormat::Secs, true));
            let facts = table.columns.iter().map(|path| fleet.column(path).get(&node.id).map(as_text));
            csv.row(
                own.iter()
                    .map(|own| own.of(node).map(str::to_owned))
                    .chain([last_run])
                    .chain(facts)
                    .map(Option::unwrap_or_default),
            )?;
        }
        csv.finish()
    }

    pub async fn distribution(&self, actor: &Actor, path: &str, among: Option<&str>) -> Result<Distribution> {
        actor.require(Permission::ReadOwn)?;
        let path = fact_path(path)?;
        let (counts, missing) = self.count_values(actor, &Attribute::Fact(path.clone()), &selector(among)?).await?;
        let entry = |(value, nodes): (Value, u64)| {
            let is_plain = !value.is_array() && !value.is_object();
            ValueCount { selector: is_plain.then(|| format!("facts.{path} = {}", literal(&value))), value, nodes }
        };
        Ok(Distribution {
            path: path.to_string(),
            nodes: missing + counts.iter().map(|(_, nodes)| nodes).sum::<u64>(),
            missing,
            distinct: counts.len() as u64,
            values: counts.into_iter().take(VALUES_SHOWN).map(entry).collect(),
        })
    }

    /// The commonest first, and how many nodes have none.
    pub(super) async fn count_values(
        &self,
        actor: &Actor,
        attribute: &Attribute,
        among: &Selector,
    ) -> Result<(Vec<(Value, u64)>, u64)> {
        let path = if let Attribute::Fact(path) = attribute { Some(path.clone()) } else { None };
        let fleet = self.fleet_for(actor, &[among.fact_paths(), path.as_slice()].concat()).await?;
        let mut counts = HashMap::<Value, u64>::new();
        for row in fleet.matching(among) {
            let value = match attribute {
                Attribute::Own(property) => property.of(&row.node).into(),
                Attribute::Fact(path) => fleet.column(path).get(&row.node.id).cloned().unwrap_or_default(),
            };
            *counts.entry(value).or_default() += 1;
        }
        let missing = counts.remove(&Value::Null).unwrap_or_default();
        let mut counts: Vec<_> = counts.into_iter().collect();
        counts.sort_by_cached_key(|(value, nodes)| (std::cmp::Reverse(*nodes), as_text(value)));
        Ok((counts, missing))
    }
}

impl Table {
    pub(super) fn read(view: &View) -> Result<Self> {
        let columns = view.column_paths();
        if columns.len() > MAX_COLUMNS {
            return Err(Error::Invalid(format!("A table may have at most {MAX_COLUMNS} facts as columns")));
        }
        let order = |text: &str| {
            let key = match text.trim_start_matches('-') {
                "last_run" => Some(SortKey::LastRun),
                field => Attribute::parse(field).map(SortKey::Attribute),
            };
            let unknown = || {
                Error::Invalid(format!(
                    "Nodes cannot be sorted by “{}”. Use a selector's field, or last_run",
                    shorten(text, 80)
                ))
            };
            Ok::<_, Error>((key.ok_or_else(unknown)?, text.starts_with('-')))
        };
        Ok(Self {
            selector: selector(view.q.as_deref())?,
            columns: columns.into_iter().map(fact_path).collect::<Result<_>>()?,
            order: view.sort.as_deref().filter(|text| !text.is_empty()).map(order).transpose()?,
        })
    }

    /// Those that decide which nodes are listed, and in which order.
    fn deciding_facts(&self) -> Vec<FactPath> {
        let sorted_by =
            if let Some((SortKey::Attribute(Attribute::Fact(path)), _)) = &self.order { Some(path) } else { None };
        self.selector.fact_paths().iter().chain(sorted_by).cloned().collect()
    }

    fn rows<'a>(&'a self, fleet: &'a Fleet<'_>) -> Vec<&'a Node> {
        let nodes = fleet.matching(&self.selector).map(|row| &row.node);
        let Some((key, is_descending)) = &self.order else { return nodes.collect() };
        let mut ranked: Vec<_> = nodes.map(|node| (key.rank(node, fleet), node)).collect();
        ranked.sort_by(|(one, _), (other, _)| match (one, other) {
            (Some(one), Some(other)) if *is_descending => other.partial_cmp(one).unwrap_or(Ordering::Equal),
            (Some(one), Some(other)) => one.partial_cmp(other).unwrap_or(Ordering::Equal),
            _ => one.is_none().cmp(&other.is_none()),
        });
        ranked.into_iter().map(|(_, node)| node).collect()
    }
}

impl SortKey {
    fn rank<'a>(&self, node: &'a Node, fleet: &'a Fleet<'_>) -> Option<Rank<'a>> {
        Some(match self {
            Self::LastRun => Rank::Number(node.last_run_at?.timestamp_millis() as f64),
            // The worst first.
            Self::Attribute(Attribute::Own(Property::State)) => Rank::Number(f64::from(node.state as u8)),
            Self::Attribute(Attribute::Own(property)) => Rank::Text(property.of(node)?.into()),
            Self::Attribute(Attribute::Fact(path)) => {
                let text = as_text(fleet.column(path).get(&node.id).filter(|value| !value.is_null())?);
                text.parse()
                    .ok()
                    .filter(|number: &f64| number.is_finite())
                    .map_or(Rank::Text(text.into()), Rank::Number)
            }
        })
    }
}

pub(super) fn fact_path(text: &str) -> Result<FactPath> {
    let hint = "Write it as os.family, with quotes around a key that holds a dot or a slash";
    let path = FactPath::parse(&format!("facts.{}", text.strip_prefix("facts.").unwrap_or(text)));
    path.ok_or_else(|| Error::Invalid(format!("“{}” is not the path of a fact. {hint}", shorten(text, 80))))
}
