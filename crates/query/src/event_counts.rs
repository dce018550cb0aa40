//! PuppetDB's `event-counts` and `aggregate-event-counts`, which are computed from a grouped query for events.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::comparison::Key;
use crate::{Entity, Query, Refused, Result, Rows, excerpt, refuse};

/// Each status of an event, and the name of its count in a summary.
const COUNT_NAMES: [(&str, &str); 4] =
    [("failure", "failures"), ("skipped", "skips"), ("success", "successes"), ("noop", "noops")];

/// A request to count events by their status, for each subject. A subject is a node, a class or a resource.
pub struct EventCounts {
    /// The type of subject, as the parameter `summarize_by` names it.
    summarize_by: String,
    /// The fields of an event that identify its subject.
    fields: &'static [&'static str],
    /// Whether nodes are counted, and not events.
    counts_nodes: bool,
    /// The parameter `counts_filter`, such as `[">", "failures", 0]`.
    filter: Option<Value>,
}

impl EventCounts {
    /// Checks the parameters `summarize_by`, `count_by` and `counts_filter`.
    pub fn new(summarize_by: &str, count_by: Option<&str>, filter: Option<Value>) -> Result<Self> {
        let fields: &[_] = match summarize_by {
            "certname" => &["certname"],
            "containing_class" => &["containing_class"],
            "resource" => &["resource_type", "resource_title"],
            _ => return refuse("“summarize_by” must be certname, containing_class or resource"),
        };
        if !matches!(count_by, None | Some("resource" | "certname")) {
            return refuse("“count_by” must be resource or certname");
        }
        let counts_nodes = count_by == Some("certname");
        let counts = Self { summarize_by: summarize_by.to_owned(), fields, counts_nodes, filter };
        // Trying the filter now refuses a faulty one even if there turn out to be no events.
        counts.passes_filter(&json!({ "failures": 0, "skips": 0, "successes": 0, "noops": 0 }))?;
        Ok(counts)
    }

    /// Builds the query for the events that match `condition`. Its answer is the input of [`Self::summaries`].
    pub fn query(&self, condition: Option<&Value>) -> Result<Query> {
        let groups: Vec<_> = ["status", "certname"].iter().chain(self.fields).map(|name| json!(name)).collect();
        let outputs = [&groups[..], &[json!(["function", "count"])]].concat();
        let group_by = [&[json!("group_by")], &groups[..]].concat();
        Query::read(Some(Entity::Events), Some(&json!(["extract", outputs, condition, group_by])))
    }

    /// Turns the answer to [`Self::query`] into one summary for each subject that passes the filter.
    ///
    /// `hold` is called before each summary is made, and may refuse the memory for it.
    pub fn summaries<E: From<Refused>>(
        &self,
        rows: Rows,
        mut hold: impl FnMut() -> std::result::Result<(), E>,
    ) -> std::result::Result<Vec<Value>, E> {
        let mut subjects = BTreeMap::<_, [u64; 4]>::new();
        for row in rows.into_values() {
            let subject: Vec<_> = self.fields.iter().map(|name| Key(Some(row[name].clone()))).collect();
            let counts = subjects.entry(subject).or_default();
            if let Some(position) = COUNT_NAMES.iter().position(|(status, _)| row["status"] == *status) {
                counts[position] += if self.counts_nodes { 1 } else { row["count"].as_u64().unwrap_or_default() };
            }
        }
        let mut summaries = Vec::new();
        for (subject, counts) in subjects {
            hold()?;
            let subject = match &subject[..] {
                [kind, title] => json!({ "type": kind.0, "title": title.0 }),
                parts => json!({ "title": parts[0].0 }),
            };
            let mut summary = json!({ "subject_type": self.summarize_by, "subject": subject });
            for ((_, name), count) in COUNT_NAMES.iter().zip(counts) {
                summary[name] = count.into();
            }
            if self.passes_filter(&summary)? {
                summaries.push(summary);
            }
        }
        Ok(summaries)
    }

    /// Counts how many subjects have an event of each status, as `aggregate-event-counts` answers.
    pub fn aggregate(&self, summaries: &[Value]) -> Value {
        let mut totals = json!({ "summarize_by": self.summarize_by, "total": summaries.len() });
        for (_, name) in COUNT_NAMES {
            totals[name] = summaries.iter().filter(|summary| summary[name] != 0).count().into();
        }
        totals
    }

    /// Sorts summaries by the URL parameter `order_by`, which is `[{"field": …, "order": …}]`.
    pub fn order(&self, summaries: &mut [Value], orders: &Value) -> Result<()> {
        let orders = orders.as_array().ok_or_else(|| Refused("“order_by” must be a list".into()))?;
        // The sort is stable, so sorting by the last field first leaves the first field as the most significant.
        for order in orders.iter().rev() {
            let pointer = match order["field"].as_str() {
                Some(name) if COUNT_NAMES.iter().any(|(_, count)| *count == name) => format!("/{name}"),
                Some("resource_type") if self.fields.len() == 2 => "/subject/type".into(),
                Some(name) if self.fields.contains(&name) => "/subject/title".into(),
                _ => return refuse(format!("Event counts cannot be ordered by {}", excerpt(order))),
            };
            let key = |summary: &Value| Key(summary.pointer(&pointer).filter(|value| !value.is_null()).cloned());
            let is_descending = order["order"].as_str().is_some_and(|direction| direction.eq_ignore_ascii_case("desc"));
            if is_descending {
                summaries.sort_by_cached_key(|summary| std::cmp::Reverse(key(summary)));
            } else {
                summaries.sort_by_cached_key(key);
            }
        }
        Ok(())
    }

    /// Whether a summary passes `counts_filter`. Fails if the filter is not a comparison of one count with a number.
    fn passes_filter(&self, summary: &Value) -> Result<bool> {
        let Some(filter) = &self.filter else { return Ok(true) };
        let count = filter[1].as_str().and_then(|name| summary[name].as_f64());
        let bound = filter[2].as_f64();
        match (filter[0].as_str(), count.zip(bound)) {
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
