//! Refuses a query that would cost too much, before any of it is compiled.

use serde_json::Value;
use thenward_model::fleet::selector::Classes;

use crate::{Refused, Result, refuse};

const MAX_PATTERNS: usize = 100;
/// The limit on the combined length of a query's regular expressions.
const MAX_PATTERN_BYTES: usize = 64 << 10;
const MAX_SUBQUERIES: usize = 200;
const MAX_FIELDS: usize = 500;

/// Running totals of the expensive parts of a query.
#[derive(Default)]
struct Cost {
    patterns: usize,
    pattern_bytes: usize,
    /// The count of character classes in the regular expressions.
    classes: Classes,
    subqueries: usize,
}

/// Refuses a query that has too many subqueries, or too many or too large regular expressions.
pub fn check(ast: &Value) -> Result<()> {
    Cost::default().add(ast)
}

/// Returns a list of fields unless it is too long. There is a limit because each field is copied for every row.
pub fn check_field_count(fields: &[Value]) -> Result<&[Value]> {
    if fields.len() > MAX_FIELDS {
        return refuse(format!("A list of fields may have at most {MAX_FIELDS} entries"));
    }
    Ok(fields)
}

impl Cost {
    /// Adds the cost of a clause and of everything inside it.
    fn add(&mut self, clause: &Value) -> Result<()> {
        let Some(items) = clause.as_array() else { return Ok(()) };
        match (clause[0].as_str(), &clause[2]) {
            _ if let Some(name) = clause[1].as_str().filter(|name| name.contains(".match(\"")) => {
                // Each part of the name becomes a pattern, and the value may be one.
                self.subqueries += 1;
                name.split('.').chain(clause[2].as_str()).try_for_each(|part| self.add_pattern(part))?;
            }
            (Some("~"), Value::String(source)) => self.add_pattern(source)?,
            (Some("~>"), Value::Array(parts)) => {
                for source in parts.iter().filter_map(Value::as_str) {
                    self.add_pattern(source)?;
                }
            }
            (Some("in"), source) if source[0] != "array" => self.subqueries += 1,
            (Some("subquery" | "fact"), _) => self.subqueries += 1,
            _ => {}
        }
        if self.subqueries > MAX_SUBQUERIES {
            return refuse(format!(
                "A query may hold at most {MAX_SUBQUERIES} subqueries, counting each [\"fact\", NAME]. \
                 Use “in” with an array"
            ));
        }
        for item in items {
            self.add(item)?;
        }
        Ok(())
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
