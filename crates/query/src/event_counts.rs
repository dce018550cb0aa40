//! `event-counts` and `aggregate-event-counts`, as summaries of a query for events.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::comparison::Key;
use crate::{Entity, Query, Refused, Result, Rows, excerpt, refuse};

const COUNTS: [(&str, &str); 4] =
    [("failure", "failures"), ("skipped", "skips"), ("success", "successes"), ("noop", "noops")];

pub struct EventCounts {
    subject: String,
    fields: &'static [&'static str],
    counts_nodes: bool,
    filter: Option<Value>,
}

impl EventCounts {
    pub fn new(summarize_by: &str, count_by: Option<&str>, filter: Option<Value>) -> Result<Self> {
        let fields: &[_] = match summarize_by {
            "certname" => &["certname"],
            "containing_class" => &["containing_class"],
            "resource" => &["resource_type", "resource_title"],
            _ => return refuse("“summarize_by” is certname, containing_class or resource"),
        };
        if !matches!(count_by, None | Some("resource" | "certname")) {
            return refuse("“count_by” is resource or certname");
        }
        let counts =
            Self { subject: summarize_by.to_owned(), fields, counts_nodes: count_by == Some("certname"), filter };
        counts.keeps(&json!({ "failures": 0, "skips": 0, "successes": 0, "noops": 0 }))?;
        Ok(counts)
    }

    /// The query whose rows `summaries` takes.
    pub fn query(&self, condition: Option<&Value>) -> Result<Query> {
        let groups: Vec<_> = ["status", "certname"].iter().chain(self.fields).map(|name| json!(name)).collect();
        let outputs = [&groups[..], &[json!(["function", "count"])]].concat();
        let group_by = [&[json!("group_by")], &groups[..]].concat();
        Query::read(Some(Entity::Events), Some(&json!(["extract", outputs, condition, group_by])))
    }

    pub fn summaries(&self, rows: Rows) -> Result<Vec<Value>> {
        let mut subjects = BTreeMap::<_, [u64; 4]>::new();
        for row in rows.into_values() {
            let counts = subjects
                .entry(self.fields.iter().map(|name| Key(Some(row[name].clone()))).collect::<Vec<_>>())
                .or_default();
            if let Some(position) = COUNTS.iter().position(|(status, _)| row["status"] == *status) {
                counts[position] += if self.counts_nodes { 1 } else { row["count"].as_u64().unwrap_or_default() };
            }
        }
        let mut summaries = Vec::new();
        for (subject, counts) in subjects {
            let subject = match &subject[..] {
                [kind, title] => json!({ "type": kind.0, "title": title.0 }),
                parts => json!({ "title": parts[0].0 }),
            };
            let mut summary = json!({ "subject_type": self.subject, "subject": subject });
            COUNTS.iter().zip(counts).for_each(|((_, name), count)| summary[name] = count.into());
            summaries.extend(self.keeps(&summary)?.then_some(summary));
        }
        Ok(summaries)
    }

    /// How many subjects have each kind of event.
    pub fn aggregate(&self, summaries: &[Value]) -> Value {
        let mut totals = json!({ "summarize_by": self.subject, "total": summaries.len() });
        for (_, name) in COUNTS {
            totals[name] = summaries.iter().filter(|summary| summary[name] != 0).count().into();
        }
        totals
    }

    /// `orders` is as the parameter `order_by` has it.
    pub fn order(&self, summaries: &mut [Value], orders: &Value) -> Result<()> {
        for order in orders.as_array().ok_or_else(|| Refused("“order_by” must be a list".into()))?.iter().rev() {
            let pointer = match order["field"].as_str() {
                Some(name) if COUNTS.iter().any(|(_, count)| *count == name) => format!("/{name}"),
                Some("resource_type") if self.fields.len() == 2 => "/subject/type".into(),
                Some(name) if self.fields.contains(&name) => "/subject/title".into(),
                _ => return refuse(format!("Event counts cannot be ordered by {}", excerpt(order))),
            };
            let key = |summary: &Value| Key(summary.pointer(&pointer).filter(|value| !value.is_null()).cloned());
            match order["order"].as_str().is_some_and(|direction| direction.eq_ignore_ascii_case("desc")) {
                true => summaries.sort_by_cached_key(|summary| std::cmp::Reverse(key(summary))),
                false => summaries.sort_by_cached_key(key),
            }
        }
        Ok(())
    }

    fn keeps(&self, summary: &Value) -> Result<bool> {
        let Some(filter) = &self.filter else { return Ok(true) };
        let sides = filter[1].as_str().and_then(|name| summary[name].as_f64()).zip(filter[2].as_f64());
        match (filter[0].as_str(), sides) {
            (Some("="), Some((count, bound))) => Ok(count == bound),
            (Some("<"), Some((count, bound))) => Ok(count < bound),
            (Some("<="), Some((count, bound))) => Ok(count <= bound),
            (Some(">"), Some((count, bound))) => Ok(count > bound),
            (Some(">="), Some((count, bound))) => Ok(count >= bound),
            _ => refuse(format!(
                "In “counts_filter”: {} is not supported. Compare one count with a number",
                excerpt(filter)
            )),
        }
    }
}
