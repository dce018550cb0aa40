//! `thenward events`: the event log as lines of JSON.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use reqwest::Method;
use thenward_model::event::{Event, EventFilter};
use thenward_model::list::List;

use super::client::{Client, Refusal};

const AFTER_A_FAILURE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    client: Client,
    /// Go on printing them as they happen, across restarts of the server
    #[arg(long, short)]
    follow: bool,
    /// Start after this one [default: with --follow, the newest; otherwise from the first]
    #[arg(long, value_name = "ID")]
    after: Option<i64>,
    /// Keep the last id here and start after it, so that a restart misses nothing
    #[arg(long, value_name = "FILE")]
    cursor_file: Option<PathBuf>,
    /// Only these, such as node.joined,run.*
    #[arg(long = "type", value_name = "TYPES")]
    kinds: Option<String>,
    /// Only this node's
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
}

impl Options {
    pub async fn run(self) -> anyhow::Result<()> {
        let filter = EventFilter { kinds: self.kinds.clone(), node: self.node.clone(), ..EventFilter::default() };
        let mut after = match self.saved_cursor()?.or(self.after) {
            None if self.follow => self
                .ask(&EventFilter::default(), &[("newest", "true"), ("limit", "1")])
                .await?
                .items
                .pop()
                .map_or(0, |last| last.id),
            given => given.unwrap_or(0),
        };
        self.save_cursor(after)?;
        loop {
            let paging =
                [("after", &*after.to_string()), ("limit", "1000"), ("wait", if self.follow { "30" } else { "0" })];
            let page = match self.ask(&filter, &paging).await {
                Err(error)
                    if self.follow && error.downcast_ref::<Refusal>().is_none_or(|refusal| refusal.status >= 500) =>
                {
                    eprintln!("thenward: {error}. Trying again");
                    tokio::time::sleep(AFTER_A_FAILURE).await;
                    continue;
                }
                page => page?,
            };
            let lines = page.items.iter().map(|event| format!("{}\n", serde_json::json!(event))).collect::<String>();
            match std::io::stdout().write_all(lines.as_bytes()) {
                // Whoever was reading has had enough.
                Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => return Ok(()),
                written => written?,
            }
            after = page.items.last().map_or(after, |last| last.id);
            self.save_cursor(after)?;
            if !self.follow && page.next.is_none() {
                return Ok(());
            }
        }
    }

    async fn ask(&self, filter: &EventFilter, paging: &[(&str, &str)]) -> anyhow::Result<List<Event>> {
        Ok(self.client.send(Method::GET, "events", |request| request.query(filter).query(paging)).await?.json().await?)
    }

    fn saved_cursor(&self) -> anyhow::Result<Option<i64>> {
        let Some(path) = self.cursor_file.as_ref().filter(|path| path.exists()) else { return Ok(None) };
        let text = Some(crate::config::read_text(path)?).filter(|text| !text.trim().is_empty());
        text.map(|id| id.trim().parse()).transpose().with_context(|| format!("{} holds no event's id", path.display()))
    }

    fn save_cursor(&self, id: i64) -> anyhow::Result<()> {
        self.cursor_file.iter().try_for_each(|path| crate::data::write_file(path, &format!("{id}\n"), 0o644))
    }
}
