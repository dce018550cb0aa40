//! Asks `runner.sh` for one thing.

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;

use russh::client::Msg;
use russh::{Channel, ChannelMsg};
use thenward_model::core::text::shorten;

use crate::Connection;

/// All that a login shell, or sudo's log, ever sees.
const COMMAND: &str = r#"sh -c 'IFS= read -r runner && eval "$(printf %b "$runner")"'"#;
const READY: &[u8] = b"ready\n";
const MAX_COMPLAINT_BYTES: usize = 4096;
/// A host cannot make us hold more than its largest file.
const MAX_HELD_BYTES: usize = 129 << 20;

static SCRIPT: LazyLock<Vec<u8>> = LazyLock::new(|| Request(Vec::new()).and(include_str!("runner.sh")).0);

pub struct Request(Vec<u8>);

/// The runner's answer, as it comes.
pub struct Answer<'a> {
    connection: &'a Connection,
    channel: Channel<Msg>,
    unread: Vec<u8>,
    complaint: Vec<u8>,
    status: Option<u32>,
}

impl Request {
    pub fn new(verb: &str, path: &Path) -> Self {
        Self(SCRIPT.clone()).and(verb).and(path.as_os_str().as_bytes())
    }

    pub fn and(mut self, field: impl AsRef<[u8]>) -> Self {
        for byte in field.as_ref() {
            match byte {
                b' '..=b'~' if *byte != b'\\' => self.0.push(*byte),
                _ => drop(write!(self.0, "\\0{byte:03o}")),
            }
        }
        self.0.push(b'\n');
        self
    }

    pub async fn send(self, connection: &Connection) -> Answer<'_> {
        let sending = async {
            let channel = connection.session().await?;
            channel.exec(false, format!("{}{COMMAND}", if connection.login.sudo { "sudo -n " } else { "" })).await?;
            channel.data_bytes(self.0).await?;
            channel.eof().await.map(|()| channel)
        };
        let channel = match sending.await {
            Ok(channel) => channel,
            Err(error) => connection.give_up(error).await,
        };
        let mut answer = Answer { connection, channel, unread: Vec::new(), complaint: Vec::new(), status: None };
        // What comes before is a login script's.
        while !answer.unread.windows(READY.len()).any(|part| part == READY) {
            if !answer.read_more().await {
                return connection.give_up(format!("No command can be run there. {}", answer.complaint())).await;
            }
        }
        let end = answer.unread.windows(READY.len()).position(|part| part == READY).unwrap_or_default();
        answer.unread.drain(..end + READY.len());
        answer
    }

    /// What it prints, if it succeeds.
    pub async fn ask(self, connection: &Connection) -> io::Result<Vec<u8>> {
        let mut answer = self.send(connection).await;
        while answer.read_more().await {}
        if answer.status == Some(0) { Ok(answer.unread) } else { Err(io::Error::other(answer.complaint())) }
    }
}

impl Answer<'_> {
    /// Safe to drop before it ends, as in a `select!`.
    pub async fn next_line(&mut self) -> Option<String> {
        loop {
            if let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                return Some(String::from_utf8_lossy(&self.unread.drain(..=end).as_slice()[..end]).into_owned());
            }
            self.read_more().await.then_some(())?;
        }
    }

    pub fn complaint(&self) -> String {
        shorten(String::from_utf8_lossy(&self.complaint).trim().lines().last().unwrap_or_default(), 300)
    }

    /// False at its end.
    async fn read_more(&mut self) -> bool {
        match self.channel.wait().await {
            Some(ChannelMsg::Data { data }) if self.unread.len() < MAX_HELD_BYTES => self.unread.extend(data),
            Some(ChannelMsg::ExtendedData { data, .. }) if self.complaint.len() < MAX_COMPLAINT_BYTES => {
                self.complaint.extend(data)
            }
            Some(ChannelMsg::ExitStatus { exit_status }) => self.status = Some(exit_status),
            Some(ChannelMsg::Close) | None if self.status.is_some() => return false,
            Some(ChannelMsg::Close) | None => return self.connection.give_up("The connection was lost").await,
            Some(_) => {}
        }
        true
    }
}
