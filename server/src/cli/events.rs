//! `thenward events`: the event log, a line for each.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use reqwest::Method;
use thenward_model::core::event::{Event, EventFilter};
use thenward_model::core::list::List;

use super::client::{Client, is_retryable};
use super::output::{print, printable, time};

const RETRY_INTERVAL: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    client: Client,
    /// Print lines of JSON. This is the default unless the output is a terminal
    #[arg(long)]
    json: bool,
    /// Print a table, even into a pipe
    #[arg(long, conflicts_with = "json")]
    table: bool,
    /// Keep printing new events as they happen, even across restarts of the server
    #[arg(long, short)]
    follow: bool,
    /// Start after the event with this id [default: with --follow, the newest; otherwise from the first]
    #[arg(long, value_name = "ID")]
    after: Option<i64>,
    /// Save the last event's id in this file and start after it, so that a restart misses nothing
    #[arg(long, value_name = "FILE")]
    cursor_file: Option<PathBuf>,
    /// Only events of these types, such as node.joined,run.*
    #[arg(long = "type", value_name = "TYPES")]
    kinds: Option<String>,
    /// Only this node's events
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
}

impl Options {
    pub async fn run(self) -> anyhow::Result<()> {
        let filter = EventFilter { kinds: self.kinds.clone(), node: self.node.clone(), ..EventFilter::default() };
        let mut after = match self.saved_cursor()?.or(self.after) {
            Some(id) => id,
            None if self.follow => self.newest_id().await?,
            None => 0,
        };
        self.save_cursor(after)?;
        loop {
            let wait_seconds = if self.follow { "30" } else { "0" };
            let paging = [("after", &*after.to_string()), ("limit", "1000"), ("wait", wait_seconds)];
            let page = match self.fetch(&filter, &paging).await {
                Err(error) if self.follow && is_retryable(&error) => {
                    eprintln!("thenward: {error}. Trying again");
                    tokio::time::sleep(RETRY_INTERVAL).await;
                    continue;
                }
                page => page?,
            };
            print(&page.items.iter().map(|event| self.line(event) + "\n").collect::<String>())?;
            after = page.items.last().map_or(after, |last| last.id);
            self.save_cursor(after)?;
            if !self.follow && page.next.is_none() {
                return Ok(());
            }
        }
    }

    fn line(&self, event: &Event) -> String {
        if self.json || !(self.table || std::io::stdout().is_terminal()) {
            return serde_json::json!(event).to_string();
        }
        let at = time(Some(event.at));
        printable(&format!("{:>7}  {at}  {:22}  {}", event.id, event.what.kind, event.what.message))
    }

    /// The id of the newest event of any type, or zero if there is none.
    async fn newest_id(&self) -> anyhow::Result<i64> {
        let page = self.fetch(&EventFilter::default(), &[("newest", "true"), ("limit", "1")]).await?;
        Ok(page.items.last().map_or(0, |event| event.id))
    }

    async fn fetch(&self, filter: &EventFilter, paging: &[(&str, &str)]) -> anyhow::Result<List<Event>> {
        let response = self.client.send(Method::GET, "events", |request| request.query(filter).query(paging)).await?;
        Ok(response.json().await?)
    }

    fn saved_cursor(&self) -> anyhow::Result<Option<i64>> {
        let Some(path) = self.cursor_file.as_ref().filter(|path| path.exists()) else { return Ok(None) };
        let text = Some(crate::config::read_text(path)?).filter(|text| !text.trim().is_empty());
        text.map(|id| id.trim().parse())
            .transpose()
            .with_context(|| format!("{} does not hold an event id", path.display()))
    }

    fn save_cursor(&self, id: i64) -> anyhow::Result<()> {
        let Some(path) = &self.cursor_file else { return Ok(()) };
        crate::data::write_file(path, &format!("{id}\n"), 0o644)
    }
}
