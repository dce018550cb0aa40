//! A query's parameters, from the URL of a GET or the JSON of a POST.

use serde_json::Value;
use thenward_model::JsonObject;
use thenward_model::core::text::shorten;
use thenward_model::executions::workflow::as_text;
use thenward_query::{Entity, Query, pql};
use thenward_wire::json;

use crate::fleet::Refusal;

/// The last four change nothing in an answer.
const KNOWN: [&str; 10] = [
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
const FOR_COUNTS: [&str; 3] = ["summarize_by", "count_by", "counts_filter"];

pub struct Parameters(JsonObject);

impl Parameters {
    pub fn read(in_url: Option<&str>, body: &[u8], is_for_counts: bool) -> Result<Self, Refusal> {
        let pairs = form_urlencoded::parse(in_url.unwrap_or_default().as_bytes());
        let mut given: JsonObject = pairs.map(|(name, value)| (name.into_owned(), value.into())).collect();
        if !body.trim_ascii().is_empty() {
            given.extend(json::read::<JsonObject>(&json::repair(body), "")?);
        }
        given.retain(|_, value| !value.is_null() && value != false && value != "false" && value != "");
        match given
            .keys()
            .find(|name| !(KNOWN.contains(&name.as_str()) || is_for_counts && FOR_COUNTS.contains(&name.as_str())))
        {
            Some(name) => Err(Refusal::invalid(format!("The parameter “{}” is not supported", shorten(name, 60)))),
            None => Ok(Self(given)),
        }
    }

    pub fn ast(&self, takes_pql: bool) -> Result<Option<Value>, Refusal> {
        match self.0.get("query") {
            Some(Value::String(text)) if takes_pql && !text.trim_start().starts_with('[') => {
                Ok(Some(pql::parse(text)?))
            }
            _ => self.json("query"),
        }
    }

    /// These win over what the query itself says.
    pub fn page(&self, query: &mut Query) -> Result<(), Refusal> {
        let by_name = (query.entity == Entity::FactNames && query.order_by.is_empty() && !query.summarizes())
            .then(|| serde_json::json!([{ "field": "name" }]));
        self.json("order_by")?.or(by_name).map(|orders| query.order_as(&orders)).transpose()?;
        query.limit = self.count("limit")?.or(query.limit);
        query.offset = self.count("offset")?.unwrap_or(query.offset);
        Ok(())
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.0.get(name).map(as_text)
    }

    pub fn json(&self, name: &str) -> Result<Option<Value>, Refusal> {
        match self.0.get(name) {
            Some(Value::String(text)) => Ok(Some(json::read(text, name)?)),
            other => Ok(other.cloned()),
        }
    }

    pub fn flag(&self, name: &str) -> Result<bool, Refusal> {
        self.parsed(name, "true or false").map(Option::unwrap_or_default)
    }

    pub fn count(&self, name: &str) -> Result<Option<usize>, Refusal> {
        self.parsed(name, "a whole number")
    }

    fn parsed<T: std::str::FromStr>(&self, name: &str, wanted: &str) -> Result<Option<T>, Refusal> {
        let parsed = self.text(name).map(|text| text.to_lowercase().parse());
        parsed.transpose().map_err(|_| Refusal::invalid(format!("The parameter “{name}” must be {wanted}")))
    }
}
