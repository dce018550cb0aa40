//! What the editor and the server say to each other. Each request is posted as JSON to the call that it names.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use thenward_model::core::list::List;
use thenward_model::executions::task::FleetTask;
use thenward_model::executions::workflow::{Checked, Edit, Layout, LayoutChange};

/// A request that the editor makes.
pub trait Call: Serialize {
    /// The last part of the call's address.
    const NAME: &'static str;
    type Answer: DeserializeOwned;
}

/// The data that the editor opens with.
#[derive(Clone, Serialize, Deserialize)]
pub struct Opening {
    pub name: String,
    /// The name of the signed-in user, whose drafts no other user of the tab gets.
    pub user: String,
    pub stored: Stored,
    pub checked: Checked,
    pub catalog: Catalog,
    pub may_edit: bool,
}

/// The workflow file as the server has it. The version is 0 until the first save.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Stored {
    pub version: u32,
    pub snapshot: Snapshot,
}

/// A workflow's text and box positions at one moment.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub text: String,
    pub layout: Layout,
}

/// The names and tasks that the editor offers as suggestions.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Catalog {
    pub roles: Vec<String>,
    pub tasks: Vec<FleetTask>,
    pub workflows: Vec<String>,
    pub destinations: Vec<String>,
    pub providers: Vec<String>,
    /// The event types, and patterns of them, that a trigger can wait for.
    pub events: Vec<String>,
}

/// Applies an edit to a text, if one is given, and checks the result. Nothing is saved.
#[derive(Serialize, Deserialize)]
pub struct Revise {
    pub name: String,
    pub source: String,
    pub edit: Option<Edit>,
}

#[derive(Serialize, Deserialize)]
pub struct Revised {
    pub source: String,
    pub checked: Checked,
}

impl Call for Revise {
    const NAME: &'static str = "revise-workflow";
    type Answer = Revised;
}

/// Saves a text that was edited from the version `based_on`, and what was done to the layout.
#[derive(Serialize, Deserialize)]
pub struct Store {
    pub name: String,
    pub source: String,
    pub layout: LayoutChange,
    pub based_on: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StoreOutcome {
    /// `merged_with` is the other person whose changes were saved too, if anyone had saved meanwhile.
    Saved {
        stored: Stored,
        merged_with: Option<String>,
    },
    Refused(Conflict),
}

/// Why a text was not saved.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Conflict {
    /// A newer version changes the same things. `diff` leads from its text to the one that was sent.
    Overlaps { theirs: Stored, saved_by: String, diff: String },
    /// The workflow has been deleted or renamed.
    Gone,
}

impl Call for Store {
    const NAME: &'static str = "store-workflow";
    type Answer = StoreOutcome;
}

/// Asks for the first few nodes that a selector matches, and their total.
#[derive(Serialize, Deserialize)]
pub struct MatchNodes {
    pub selector: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct MatchedNode {
    pub name: String,
    /// Whether the node is online, in a word.
    pub presence: String,
    /// The CSS class of that word's mark.
    pub tone: String,
}

impl Call for MatchNodes {
    const NAME: &'static str = "match-nodes";
    type Answer = List<MatchedNode>;
}

/// Asks when the triggers in a text would have fired on past events.
#[derive(Serialize, Deserialize)]
pub struct TryTriggers {
    pub name: String,
    pub source: String,
}

/// What one trigger would have done, in words and in the reader's time zone.
#[derive(Clone, Serialize, Deserialize)]
pub struct Trial {
    pub condition: String,
    /// The rest of the sentence that `condition` begins.
    pub outcome: String,
    /// The time and the cause of each of the newest starts.
    pub starts: Vec<(String, String)>,
}

impl Call for TryTriggers {
    const NAME: &'static str = "try-triggers";
    type Answer = Vec<Trial>;
}
