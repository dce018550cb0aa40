//! Displays states. Each has a word, a shape and a colour, so that none is distinguished by colour alone.

use maud::{Markup, html};
use thenward_model::access::account::ApiTokenState;
use thenward_model::automation::destination::DeliveryState;
use thenward_model::automation::trigger::TriggerState;
use thenward_model::ca::certificate::CertificateState;
use thenward_model::ca::enrolment::TokenState;
use thenward_model::ca::expiry::Renewal;
use thenward_model::ca::policy::Ruling;
use thenward_model::changes::difference::ChangeKind;
use thenward_model::changes::impact::ImpactState;
use thenward_model::core::apply::AppliedState;
use thenward_model::core::server::{ServerState, Severity};
use thenward_model::departure::MachineState;
use thenward_model::executions::execution::{
    Execution, ExecutionState, JobState, StepProgress, StepState, Tally, TurnState,
};
use thenward_model::fleet::node::{NodeState, Presence};
use thenward_model::fleet::report::EventStatus;
use thenward_model::fleet::run::RunState;
use thenward_model::fleet::source::Difference;
use thenward_model::machines::health::Health;
use thenward_model::machines::machine::Phase;

/// The look of a state. Each tone names a CSS class, which gives the shape and the colour.
#[derive(Debug, Clone, Copy, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Tone {
    Good,
    Changed,
    Busy,
    Warning,
    Bad,
    Idle,
    Off,
}

/// A state that can be shown as a badge, a mark or part of a bar.
pub trait State: Copy + Into<&'static str> {
    fn tone(self) -> Tone;

    fn class(self) -> &'static str {
        self.tone().into()
    }

    fn label(self) -> String {
        self.into().replace('_', " ")
    }
}

macro_rules! tones {
    ($($state:ident { $($($variant:ident)|+ => $tone:ident),+ })+) => {$(
        impl State for $state {
            fn tone(self) -> Tone {
                match self { $($(Self::$variant)|+ => Tone::$tone),+ }
            }
        }
    )+};
}

tones! {
    NodeState {
        Unchanged => Good, Changed | Corrected => Changed, Pending | StaleCatalog => Warning, Failed => Bad,
        Silent => Off, New => Idle
    }
    RunState { Unchanged => Good, Changed | Corrected => Changed, Pending | StaleCatalog => Warning, Failed => Bad }
    EventStatus { Success => Changed, Failure => Bad, Noop => Warning, Skipped => Off, Audit => Idle }
    Difference { Missing => Bad, Extra | Changed => Warning }
    ImpactState { Running => Busy, Succeeded => Good, Failed => Bad, Cancelled => Off }
    ChangeKind { Added => Good, Removed => Bad, Changed => Changed }
    AppliedState { AsApplied => Good, Edited | Deleted => Warning }
    Presence { Online => Good, Offline => Off, Unknown => Idle }
    CertificateState { Signed => Good, Requested => Warning, Revoked => Bad, Rejected | Expired => Off }
    TriggerState { Idle => Idle, Waiting => Busy, Stopped => Bad }
    DeliveryState { Pending => Busy, Delivered => Good, Failed => Bad, Cancelled => Off }
    MachineState { Launched => Good, Parked => Idle, Terminating => Warning, Terminated => Off }
    Phase { Wanted => Idle, Creating | Booting | Destroying => Busy, Ready => Good, Stranded => Warning, Gone => Off }
    Health { Passing => Good, Flapping => Warning, Failing => Bad, Unknown => Idle }
    ServerState { Active => Good, Draining => Warning, Lost => Bad, Stopped => Off }
    Severity { Ok => Good, Warning => Warning, Problem => Bad }
    Ruling { Sign => Good, Hold => Warning, Reject => Bad }
    TokenState { Active => Good, Suspended => Warning, UsedUp | Expired => Off, Revoked => Bad }
    ApiTokenState { Active => Good, Suspended => Warning, Expired => Off, Revoked => Bad }
    Renewal { Automatic => Good, Manual => Changed, Unused => Off }
    ExecutionState { Running => Busy, Paused => Warning, Succeeded => Good, Failed => Bad, Cancelled => Off }
    StepState { Waiting => Idle, Running => Busy, Succeeded => Good, Failed => Bad, Skipped | Cancelled => Off }
    JobState { Queued => Idle, Running => Busy, Succeeded => Good, Failed => Bad, Cancelled => Off, Unknown => Warning }
    TurnState {
        Waiting | Paused | Queued | Requeued | Deferred | Capped => Idle, Running | Stopping => Busy,
        Unknown | Retrying | Blocked => Warning, Succeeded => Good, Failed => Bad,
        Cancelled | NotStarted | Skipped => Off
    }
}

pub fn badge(state: impl State) -> Markup {
    html! { span.badge.(state.class()) { (state.label()) } }
}

/// Renders an execution's state. A success is not shown as a plain one if nodes failed in it.
pub fn execution_badge(state: ExecutionState, failed_nodes: u32) -> Markup {
    html! { span.badge.(execution_class(state, failed_nodes)) { (state.describe(failed_nodes)) } }
}

/// Like [`execution_badge`], but an execution that waits for its time is not shown as running.
pub fn state_of_execution(execution: &Execution) -> Markup {
    match execution.state {
        ExecutionState::Running if execution.is_scheduled => html! { span.badge.idle { "scheduled" } },
        state => execution_badge(state, execution.failed_nodes),
    }
}

pub fn execution_class(state: ExecutionState, failed_nodes: u32) -> &'static str {
    if state == ExecutionState::Succeeded && failed_nodes > 0 { Tone::Warning.into() } else { state.class() }
}

/// The state that a step is shown in.
#[derive(Clone, Copy)]
pub enum ShownStep {
    Plain(StepState),
    /// The step has succeeded, but nodes failed in it.
    Tolerated,
}

impl ShownStep {
    pub fn of(step: &StepProgress) -> Self {
        if step.state == StepState::Succeeded && step.failed_nodes > 0 {
            Self::Tolerated
        } else {
            Self::Plain(step.state)
        }
    }
}

impl From<ShownStep> for &'static str {
    fn from(shown: ShownStep) -> Self {
        match shown {
            ShownStep::Plain(state) => state.into(),
            ShownStep::Tolerated => StepState::Succeeded.into(),
        }
    }
}

impl State for ShownStep {
    fn tone(self) -> Tone {
        match self {
            Self::Plain(state) => state.tone(),
            Self::Tolerated => Tone::Warning,
        }
    }
}

/// Renders a state's shape alone, for places that have no room for its word.
pub fn mark(state: impl State) -> Markup {
    html! { span.mark.(state.class()) role="img" aria-label=(state.label()) title=(state.label()) {} }
}

/// Renders one bar, split in proportion to the counts.
pub fn share_bar<S: State>(counts: impl IntoIterator<Item = (S, u64)>) -> Markup {
    let counts: Vec<_> = counts.into_iter().filter(|(_, count)| *count > 0).collect();
    let words: Vec<_> = counts.iter().map(|(state, count)| format!("{count} {}", state.label())).collect();
    let label = if words.is_empty() { "none".to_owned() } else { words.join(", ") };
    html! {
        span.shares role="img" aria-label=(label) {
            @for ((state, count), words) in counts.iter().zip(&words) {
                i class=(state.class()) style={ "flex-grow:" (count) } title=(words) {}
            }
        }
    }
}

/// Returns the number of a step's nodes in each state that has any, in display order with finished states first.
pub fn tally_counts(tally: Tally) -> impl Iterator<Item = (TurnState, u64)> {
    use TurnState::*;
    let order = [
        Succeeded, Failed, Unknown, Running, Stopping, Retrying, Capped, Requeued, Queued, Deferred, Blocked, Paused,
        Waiting, Skipped, Cancelled, NotStarted,
    ];
    order.into_iter().map(move |state| (state, u64::from(tally.get(state)))).filter(|(_, count)| *count > 0)
}
