//! Writes the answer to a query as the JSON that its route gives. All of this runs on a thread of the pool.

use std::collections::HashMap;

use serde_json::Value;
use serde_json::value::RawValue;
use thenward_core::pool::Sink;
use thenward_core::{Error, Result};
use thenward_query::{EventCounts, Query};

use super::engine::{HeldRows, Purpose, QueryEngine, Total};

/// The estimated memory that a summary of events takes while it is made and sorted, beyond its text.
const SUMMARY_BYTES: usize = 2 << 10;

/// The form of the answer to a query.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ReplyForm {
    /// A list of the rows.
    List,
    /// A list of the rows, and how many there are before `limit` and `offset`.
    ListWithTotal,
    /// The first row, or nothing.
    FirstRow,
    /// The list inside one field of the first row, or nothing.
    ListInside(&'static str),
}

/// A request for `event-counts` or `aggregate-event-counts`.
pub struct EventCountsRequest {
    /// Each way to count, with the query that it made for its events.
    pub counts: Vec<(EventCounts, Query)>,
    /// Whether each way gives one row of totals, and not a row for each subject.
    pub is_aggregate: bool,
    /// The parameter `order_by`.
    pub orders: Option<Value>,
    pub offset: usize,
    pub limit: Option<usize>,
}

impl QueryEngine {
    /// Writes a query's answer. If the form has a total, `note_total` is given that before anything is written.
    pub async fn write_reply(
        &self,
        query: Query,
        form: ReplyForm,
        sink: &mut Sink,
        note_total: impl FnOnce(usize),
    ) -> Result<()> {
        let purpose = match form {
            ReplyForm::List => Purpose::Stream(sink),
            ReplyForm::ListWithTotal => Purpose::Rows(Total::Needed),
            ReplyForm::FirstRow | ReplyForm::ListInside(_) => Purpose::Rows(Total::NotNeeded),
        };
        let HeldRows { rows, held: _held } = self.answer_for(query, purpose).await?;
        if form == ReplyForm::ListWithTotal {
            note_total(rows.total);
        }
        if matches!(form, ReplyForm::List | ReplyForm::ListWithTotal) {
            return rows.write_array(|text| sink.write(text));
        }
        let Some(row) = rows.into_objects().next() else { return Ok(()) };
        let text = match form {
            ReplyForm::ListInside(field) => member(member(&row, field)?, "data")?,
            _ => &row,
        };
        sink.write(text.as_bytes())
    }

    /// Writes the counts of events. `note_total` is given the number of rows before anything is written.
    pub(super) async fn write_event_counts(
        &self,
        request: EventCountsRequest,
        sink: &mut Sink,
        note_total: impl FnOnce(usize),
    ) -> Result<()> {
        let mut results = Vec::new();
        let mut shares = Vec::new();
        for (counts, query) in request.counts {
            let HeldRows { rows, mut held } = self.answer_for(query, Purpose::Rows(Total::NotNeeded)).await?;
            let mut summaries = counts.summaries(rows, || held.grow(SUMMARY_BYTES))?;
            if let Some(orders) = &request.orders {
                counts.order(&mut summaries, orders)?;
            }
            if request.is_aggregate {
                results.push(counts.aggregate(&summaries));
            } else {
                results.extend(summaries);
                shares.push(held);
            }
        }
        note_total(results.len());
        let page = results.into_iter().skip(request.offset).take(request.limit.unwrap_or(usize::MAX));
        sink.write(b"[")?;
        for (position, result) in page.enumerate() {
            let separator = if position == 0 { "" } else { "," };
            sink.write(format!("{separator}{result}").as_bytes())?;
        }
        sink.write(b"]")
    }
}

/// Returns the text of one member of a JSON object, without parsing any value. A missing member is null.
fn member<'a>(object: &'a str, name: &str) -> Result<&'a str> {
    let members: Option<HashMap<String, &RawValue>> = serde_json::from_str(object).map_err(Error::internal)?;
    Ok(members.unwrap_or_default().remove(name).map_or("null", RawValue::get))
}
