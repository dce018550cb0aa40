//! A query's parameters, from the URL of a GET or the JSON of a POST.

use serde_json::Value;
use thenward_model::JsonObject;
use thenward_model::core::text::shorten;
use thenward_model::executions::workflow::as_text;
use thenward_query::{Query, pql};
use thenward_wire::json;

use crate::listeners::fleet::TextError;

/// The parameters that any query may have.
const QUERY_PARAMETERS: [&str; 10] = [
    "query",
    "order_by",
    "limit",
    "offset",
    "include_total",
    "ast_only",
    // The rest are accepted, and change nothing in an answer.
    "pretty",
    "origin",
    "timeout",
    "optimize_drop_unused_joins",
];
/// The further parameters that a query for event counts may have.
const EVENT_COUNT_PARAMETERS: [&str; 3] = ["summarize_by", "count_by", "counts_filter"];
/// An error shows this much of a parameter's name.
const MAX_SHOWN_NAME: usize = 60;

/// The parameters of one PuppetDB query, by name. Every name is a supported one.
pub struct Parameters(JsonObject);

impl Parameters {
    /// Merges the URL's parameters with the body's, which take precedence. A null, false or empty value is absent.
    pub fn read(query_string: Option<&str>, body: &[u8], counts_events: bool) -> Result<Self, TextError> {
        let pairs = form_urlencoded::parse(query_string.unwrap_or_default().as_bytes());
        let mut given: JsonObject = pairs.map(|(name, value)| (name.into_owned(), value.into())).collect();
        if !body.trim_ascii().is_empty() {
            given.extend(json::read::<JsonObject>(&json::repair(body), "")?);
        }
        given.retain(|_, value| !value.is_null() && value != false && value != "false" && value != "");
        let is_supported =
            |name: &str| QUERY_PARAMETERS.contains(&name) || (counts_events && EVENT_COUNT_PARAMETERS.contains(&name));
        match given.keys().find(|name| !is_supported(name)) {
            Some(name) => {
                let name = shorten(name, MAX_SHOWN_NAME);
                Err(TextError::invalid(format!("The parameter “{name}” is not supported")))
            }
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
        query.default_to_order_of_names();
        if let Some(orders) = self.json("order_by")? {
            query.order_as(&orders)?;
        }
        query.limit = self.whole_number("limit")?.or(query.limit);
        query.offset = self.whole_number("offset")?.unwrap_or(query.offset);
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

    /// Reads a parameter that is true or false. An absent one is false.
    pub fn flag(&self, name: &str) -> Result<bool, TextError> {
        self.parsed(name, "true or false").map(Option::unwrap_or_default)
    }

    pub fn whole_number(&self, name: &str) -> Result<Option<usize>, TextError> {
        self.parsed(name, "a whole number")
    }

    fn parsed<T: std::str::FromStr>(&self, name: &str, expected: &str) -> Result<Option<T>, TextError> {
        let parsed = self.text(name).map(|text| text.to_lowercase().parse());
        parsed.transpose().map_err(|_| TextError::invalid(format!("The parameter “{name}” must be {expected}")))
    }
}
