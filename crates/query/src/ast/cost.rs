//! Refuses a query that would cost too much, before any of it is compiled.

use serde_json::Value;
use thenward_model::fleet::selector::Classes;

use crate::{Refused, Result, refuse};

const MAX_PATTERNS: usize = 100;
const MAX_PATTERN_BYTES: usize = 64 << 10;
const MAX_SUBQUERIES: usize = 200;
const MAX_FIELDS: usize = 500;

#[derive(Default)]
struct Cost {
    patterns: usize,
    pattern_bytes: usize,
    classes: Classes,
    subqueries: usize,
}

pub fn check(ast: &Value) -> Result<()> {
    Cost::default().add(ast)
}

/// Each field in such a list is copied for every row.
pub fn few(fields: &[Value]) -> Result<&[Value]> {
    if fields.len() > MAX_FIELDS {
        return refuse(format!("A list of fields may have at most {MAX_FIELDS}"));
    }
    Ok(fields)
}

impl Cost {
    fn add(&mut self, clause: &Value) -> Result<()> {
        let Some(items) = clause.as_array() else { return Ok(()) };
        match (clause[0].as_str(), &clause[2]) {
            (Some("~"), Value::String(source)) => self.add_pattern(source)?,
            (Some("~>"), Value::Array(parts)) => {
                parts.iter().filter_map(Value::as_str).try_for_each(|source| self.add_pattern(source))?
            }
            (Some("in"), source) if source[0] != "array" => self.subqueries += 1,
            (Some("subquery" | "fact"), _) => self.subqueries += 1,
            _ => {}
        }
        if self.subqueries > MAX_SUBQUERIES {
            return refuse(format!(
                "A query may hold at most {MAX_SUBQUERIES} subqueries, counting each [\"fact\", NAME]. Use “in” with an array"
            ));
        }
        items.iter().try_for_each(|item| self.add(item))
    }

    fn add_pattern(&mut self, source: &str) -> Result<()> {
        self.patterns += 1;
        self.pattern_bytes += source.len();
        if self.patterns > MAX_PATTERNS || self.pattern_bytes > MAX_PATTERN_BYTES {
            return refuse(format!(
                "A query may hold at most {MAX_PATTERNS} regular expressions, of {} KiB in all",
                MAX_PATTERN_BYTES >> 10
            ));
        }
        self.classes.add(source).map_err(Refused)
    }
}
