//! Decides which refusals get an entry in the audit log, and counts the others.
//!
//! Each user, each token and each user's name that strangers try has its own allowance for each kind of refusal, so
//! one caller's flood uses up nobody else's. Nodes share an allowance, and so do the strangers who have no name.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use serde_json::json;
use thenward_model::core::audit::{ActorKind, Author, Change, NewAuditEntry, REFUSALS_OMITTED, RefusalKind};
use thenward_model::core::text::count;

use super::network_of;

/// How long an allowance lasts, from the first refusal that uses it.
pub(super) const WINDOW: TimeDelta = TimeDelta::hours(1);
pub(super) const MAX_PER_WINDOW: usize = 60;
/// The part of an allowance that one address or one node may use.
pub(super) const MAX_PER_SENDER: usize = 20;
/// Once this many failed sign-ins have entries in the open windows, each further name gets only its first.
pub(super) const MAX_SIGN_INS: usize = 1000;
const MAX_SENDERS_NAMED: usize = 10;
/// The actor of the entry that counts what was left out of the nodes' allowance.
const NODES: &str = "(nodes)";

pub(super) struct Refusal {
    pub author: Author,
    /// Whether the author is a node's certificate or a Chef token, of which a fleet has thousands.
    pub is_node: bool,
    pub kind: RefusalKind,
    pub target: String,
    pub reason: String,
}

#[derive(Default)]
pub(super) struct Ledger {
    windows: HashMap<Allowance, Window>,
    /// How many failed sign-ins have entries in the open windows.
    sign_ins: usize,
    /// The entries that are yet to be stored, oldest first.
    waiting: Vec<NewAuditEntry>,
}

/// Whose allowance a refusal uses, and for what. The author has no address.
#[derive(PartialEq, Eq, Hash)]
struct Allowance {
    author: Author,
    kind: RefusalKind,
}

/// The use of one allowance.
struct Window {
    opened_at: DateTime<Utc>,
    recorded: Vec<Recorded>,
    omitted: u64,
    /// The first few senders of the refusals that were left out.
    omitted_from: BTreeSet<String>,
}

#[derive(PartialEq)]
struct Recorded {
    sender: String,
    target: String,
    reason: String,
}

impl Ledger {
    /// Gives the refusal an entry and a line in the server's log, or else counts it.
    pub fn note(&mut self, refusal: Refusal, now: DateTime<Utc>) {
        let is_sign_in = refusal.kind == RefusalKind::SignIn;
        let window = self.windows.entry(refusal.allowance()).or_insert_with(|| Window::open(now));
        let recorded =
            Recorded { sender: refusal.sender(), target: refusal.target.clone(), reason: refusal.reason.clone() };
        // An open page or a monitor asks for the same thing again and again.
        let is_repeated_read = refusal.kind == RefusalKind::Read && window.recorded.contains(&recorded);
        let is_one_of_many_names = is_sign_in && self.sign_ins >= MAX_SIGN_INS && !window.recorded.is_empty();
        if is_repeated_read || is_one_of_many_names || !window.has_room_for(&recorded.sender) {
            return window.omit(recorded.sender);
        }
        window.recorded.push(recorded);
        self.sign_ins += usize::from(is_sign_in);
        self.add_entry(refusal.into_entry(now));
    }

    pub fn waiting(&self) -> &[NewAuditEntry] {
        &self.waiting
    }

    /// Drops the first `stored` of the waiting entries.
    pub fn forget_stored(&mut self, stored: usize) {
        self.waiting.drain(..stored);
    }

    /// Renews the allowances whose time is over. Each that left something out gets an entry which says how much.
    pub fn close_ended_windows(&mut self, now: DateTime<Utc>) {
        self.close_windows(now, |window| now - window.opened_at >= WINDOW);
    }

    /// Like [`Self::close_ended_windows`], for a server that is stopping.
    pub fn close_all_windows(&mut self, now: DateTime<Utc>) {
        self.close_windows(now, |_| true);
    }

    fn close_windows(&mut self, now: DateTime<Utc>, is_over: impl Fn(&Window) -> bool) {
        let closed: Vec<_> = self.windows.extract_if(|_, window| is_over(window)).collect();
        for (allowance, window) in closed {
            if allowance.kind == RefusalKind::SignIn {
                self.sign_ins -= window.recorded.len();
            }
            if window.omitted > 0 {
                self.add_entry(window.into_entry(allowance, now));
            }
        }
    }

    fn add_entry(&mut self, entry: NewAuditEntry) {
        let from = entry.author.address.map(tracing::field::display);
        let (who, what) = (&entry.author.name, &entry.change.target);
        tracing::warn!(who, from, what, "Refused: {}", entry.message);
        self.waiting.push(entry);
    }
}

impl Refusal {
    fn allowance(&self) -> Allowance {
        let author = match self.is_node {
            true => Author { name: NODES.into(), kind: ActorKind::Certificate, address: None, token: None },
            false => Author { address: None, ..self.author.clone() },
        };
        Allowance { author, kind: self.kind }
    }

    /// Tells those who share an allowance apart: nodes by their names, and all others by their networks.
    fn sender(&self) -> String {
        let network = self.author.address.filter(|_| !self.is_node).map(network_of);
        network.as_ref().map_or_else(|| self.author.name.clone(), IpAddr::to_string)
    }

    fn into_entry(self, at: DateTime<Utc>) -> NewAuditEntry {
        let change = Change::new(self.target, (), ());
        NewAuditEntry { at, author: self.author, action: self.kind.action().into(), message: self.reason, change }
    }
}

impl Window {
    fn open(now: DateTime<Utc>) -> Self {
        Self { opened_at: now, recorded: Vec::new(), omitted: 0, omitted_from: BTreeSet::new() }
    }

    fn has_room_for(&self, sender: &str) -> bool {
        let from_sender = self.recorded.iter().filter(|recorded| recorded.sender == sender).count();
        self.recorded.len() < MAX_PER_WINDOW && from_sender < MAX_PER_SENDER
    }

    fn omit(&mut self, sender: String) {
        self.omitted += 1;
        if self.omitted_from.len() < MAX_SENDERS_NAMED {
            self.omitted_from.insert(sender);
        }
    }

    /// Makes the entry that counts what was left out.
    fn into_entry(self, Allowance { author, kind }: Allowance, at: DateTime<Utc>) -> NewAuditEntry {
        let since = self.opened_at.to_rfc3339_opts(SecondsFormat::Secs, true);
        let message = format!("The log leaves out {} since {since}", count(self.omitted, kind.noun()));
        let details = json!({ "count": self.omitted, "since": since, "from": self.omitted_from });
        let change = Change::new(&author.name, (), details);
        NewAuditEntry { at, author, action: REFUSALS_OMITTED.into(), message, change }
    }
}
