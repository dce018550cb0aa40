//! A query's parameters, from its URL and from its body, which is JSON or a form.

use std::time::Duration;

use serde_json::Value;
use thenward_model::JsonObject;
use thenward_model::core::text::shorten;
use thenward_model::executions::workflow::as_text;
use thenward_query::{Query, pql};
use thenward_wire::json;

use crate::listeners::fleet::TextError;

/// The parameters that any query may have.
const QUERY_PARAMETERS: [&str; 14] = [
    "query",
    "order_by",
    "limit",
    "offset",
    "include_total",
    "ast_only",
    "timeout",
    "include_facts_expiration",
    "distinct_resources",
    "distinct_start_time",
    "distinct_end_time",
    // The rest concern only PuppetDB's white space, its log and its SQL, so they change no value in an answer.
    "pretty",
    "origin",
    "optimize_drop_unused_joins",
];
/// The further parameters that a query for event counts may have.
const EVENT_COUNT_PARAMETERS: [&str; 3] = ["summarize_by", "count_by", "counts_filter"];
/// The server's own deadline for a query is shorter than this.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(3600);
/// An error shows this much of a parameter's name.
const MAX_SHOWN_NAME: usize = 60;

/// The parameters of one PuppetDB query, by name. Every name is a supported one.
pub struct Parameters(JsonObject);

impl Parameters {
    /// Merges the URL's parameters with the body's, which take precedence. A null, false or empty value is absent.
    pub fn read(query_string: Option<&str>, body: &[u8], counts_events: bool) -> Result<Self, TextError> {
        let mut given = read_form(query_string.unwrap_or_default().as_bytes());
        // `curl -d` calls JSON a form too, so the body's type says nothing.
        let text = json::repair(body);
        let is_json = text.trim_start().starts_with(['{', '[']);
        given.extend(if is_json { json::read::<JsonObject>(&text, "")? } else { read_form(text.trim().as_bytes()) });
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

    /// Narrows a query for events as `distinct_resources` asks, if it is given.
    pub fn apply_distinct(&self, query: &mut Query) -> Result<(), TextError> {
        match (self.flag("distinct_resources")?, self.text("distinct_start_time"), self.text("distinct_end_time")) {
            (true, Some(from), Some(to)) => Ok(query.keep_latest_events(&from, &to)?),
            (false, None, None) => Ok(()),
            _ => Err(TextError::invalid("Give distinct_resources with distinct_start_time and distinct_end_time")),
        }
    }

    /// How long the caller allows the query. Zero, like no value, leaves only the server's own deadline.
    pub fn timeout(&self) -> Result<Option<Duration>, TextError> {
        let Some(seconds) = self.parsed::<f64>("timeout", "a number of seconds")? else { return Ok(None) };
        let limit = Duration::try_from_secs_f64(seconds);
        let limit = limit.map_err(|_| TextError::invalid("The parameter “timeout” must be a number of seconds"))?;
        Ok((!limit.is_zero()).then_some(limit.min(LONGEST_TIMEOUT)))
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

fn read_form(encoded: &[u8]) -> JsonObject {
    form_urlencoded::parse(encoded).map(|(name, value)| (name.into_owned(), value.into())).collect()
}
