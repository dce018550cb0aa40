//! A query's parameters, from the URL of a GET or the JSON of a POST.

use serde_json::Value;
use thenward_model::JsonObject;
use thenward_model::core::text::shorten;
use thenward_model::executions::workflow::as_text;
use thenward_query::{Entity, Query, pql};
use thenward_wire::json;

use crate::listeners::fleet::TextError;

/// The parameters that any query may have. The last four are accepted, and change nothing in an answer.
const QUERY_PARAMETERS: [&str; 10] = [
    "query",
    "order_by",
    "limit",
    "offset",
    "include_total",
    "ast_only",
    "pretty",
    "origin",
    "timeout",
    "optimize_drop_unused_joins",
];
const COUNT_PARAMETERS: [&str; 3] = ["summarize_by", "count_by", "counts_filter"];

pub struct Parameters(JsonObject);

impl Parameters {
    /// Merges the URL's parameters with the body's. One that is null, false or empty counts as absent.
    pub fn read(in_url: Option<&str>, body: &[u8], is_for_counts: bool) -> Result<Self, TextError> {
        let pairs = form_urlencoded::parse(in_url.unwrap_or_default().as_bytes());
        let mut given: JsonObject = pairs.map(|(name, value)| (name.into_owned(), value.into())).collect();
        if !body.trim_ascii().is_empty() {
            given.extend(json::read::<JsonObject>(&json::repair(body), "")?);
        }
        given.retain(|_, value| !value.is_null() && value != false && value != "false" && value != "");
        let is_supported =
            |name: &str| QUERY_PARAMETERS.contains(&name) || (is_for_counts && COUNT_PARAMETERS.contains(&name));
        match given.keys().find(|name| !is_supported(name)) {
            Some(name) => Err(TextError::invalid(format!("The parameter “{}” is not supported", shorten(name, 60)))),
            None => Ok(Self(given)),
        }
    }

    /// The query as an AST. With `takes_pql`, a query that is not a JSON array is parsed as PQL.
    pub fn ast(&self, takes_pql: bool) -> Result<Option<Value>, TextError> {
        match self.0.get("query") {
            Some(Value::String(text)) if takes_pql && !text.trim_start().starts_with('[') => {
                Ok(Some(pql::parse(thenward_files::without_bom(text))?))
            }
            _ => self.json("query"),
        }
    }

    /// Sets a query's order, limit and offset. These parameters override what the query itself says.
    pub fn apply_paging(&self, query: &mut Query) -> Result<(), TextError> {
        let needs_default_order = query.entity == Entity::FactNames && query.order_by.is_empty() && !query.summarizes();
        let default_order = needs_default_order.then(|| serde_json::json!([{ "field": "name" }]));
        if let Some(orders) = self.json("order_by")?.or(default_order) {
            query.order_as(&orders)?;
        }
        query.limit = self.count("limit")?.or(query.limit);
        query.offset = self.count("offset")?.unwrap_or(query.offset);
        Ok(())
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.0.get(name).map(as_text)
    }

    /// Reads a parameter that is JSON, or text that holds JSON.
    pub fn json(&self, name: &str) -> Result<Option<Value>, TextError> {
        match self.0.get(name) {
            Some(Value::String(text)) => Ok(Some(json::read(text, name)?)),
            other => Ok(other.cloned()),
        }
    }

    pub fn flag(&self, name: &str) -> Result<bool, TextError> {
        self.parsed(name, "true or false").map(Option::unwrap_or_default)
    }

    pub fn count(&self, name: &str) -> Result<Option<usize>, TextError> {
        self.parsed(name, "a whole number")
    }

    fn parsed<T: std::str::FromStr>(&self, name: &str, expected: &str) -> Result<Option<T>, TextError> {
        let parsed = self.text(name).map(|text| text.to_lowercase().parse());
        parsed.transpose().map_err(|_| TextError::invalid(format!("The parameter “{name}” must be {expected}")))
    }
}
