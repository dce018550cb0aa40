//! The types of event, as the log, triggers and webhooks spell them.

use strum::VariantArray;

/// Declares [`EventKind`] with one spelling for JSON, the database and pages.
macro_rules! event_kinds {
    ($($(#[$meta:meta])* $variant:ident = $text:literal,)*) => {
        /// What an event says has happened. Its text is `SUBJECT.WHAT_HAPPENED`, such as `node.joined`.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        #[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantArray)]
        pub enum EventKind {
            $($(#[$meta])* #[serde(rename = $text)] #[strum(serialize = $text)] $variant,)*
        }
    };
}

event_kinds! {
    /// The server heard of the node for the first time.
    NodeSeen = "node.seen",
    /// The node had its first good run.
    NodeJoined = "node.joined",
    NodeOnline = "node.online",
    NodeOffline = "node.offline",
    /// The node has had no run for longer than the configured time.
    NodeSilent = "node.silent",
    NodeExpired = "node.expired",
    NodeDecommissioned = "node.decommissioned",
    NodeDeactivated = "node.deactivated",
    NodeReactivated = "node.reactivated",
    NodeRebuilt = "node.rebuilt",
    NodeRoleChanged = "node.role_changed",
    NodeDisabled = "node.disabled",
    /// Puppet is disabled on the node for a set time, which is about to end.
    NodeDisableExpiring = "node.disable_expiring",
    NodeEnabled = "node.enabled",
    NodePinned = "node.pinned",
    NodeUnpinned = "node.unpinned",
    /// The node uses an image's certificate in place of its own.
    NodeSharing = "node.sharing",
    /// A node that is behind on exports reconnected within the grace period.
    NodeReturned = "node.returned",
    /// Something that was sent for the node was rejected.
    NodeRefused = "node.refused",
    /// A person retried the node in a step.
    NodeRetried = "node.retried",
    /// A person skipped the node in a step.
    NodeSkipped = "node.skipped",
    /// The node had a failed run, or began to fail a health check, while its step was soaking.
    NodeUnwell = "node.unwell",

    RunSucceeded = "run.succeeded",
    RunChanged = "run.changed",
    RunFailed = "run.failed",
    RunRecovered = "run.recovered",

    ResourceChanged = "resource.changed",

    FactChanged = "fact.changed",
    /// Facts that the config file blocks were removed from what was stored.
    FactBlocked = "fact.blocked",

    ExportsChanged = "exports.changed",

    /// A Git host reported a push to a branch.
    CodePushed = "code.pushed",
    /// A Git host reported that a branch was deleted.
    CodeDeleted = "code.deleted",

    ImpactStarted = "impact.started",
    ImpactSucceeded = "impact.succeeded",
    ImpactFailed = "impact.failed",
    ImpactCancelled = "impact.cancelled",

    MachineLaunched = "machine.launched",
    /// The node of a machine that a cloud had launched reported for the first time.
    MachineMatched = "machine.matched",
    /// A cloud stopped the machine and keeps it in a warm pool.
    MachineParked = "machine.parked",
    /// A cloud is about to terminate a machine, and waits for a lifecycle hook.
    MachineTerminating = "machine.terminating",
    MachineTerminated = "machine.terminated",
    MachineCreated = "machine.created",
    MachineReady = "machine.ready",
    MachineOverdue = "machine.overdue",
    MachineFailed = "machine.failed",
    MachineDestroyed = "machine.destroyed",

    PartitionSuspected = "partition.suspected",
    PartitionEnded = "partition.ended",

    CertificateRequested = "certificate.requested",
    CertificateSigned = "certificate.signed",
    CertificateRejected = "certificate.rejected",
    CertificateRevoked = "certificate.revoked",
    CertificateRenewed = "certificate.renewed",
    CertificateDeleted = "certificate.deleted",
    CertificateExpiring = "certificate.expiring",
    CertificateExpired = "certificate.expired",

    /// The execution has been made, and begins at a later time.
    ExecutionScheduled = "execution.scheduled",
    ExecutionStarted = "execution.started",
    ExecutionPaused = "execution.paused",
    ExecutionResumed = "execution.resumed",
    ExecutionCancelling = "execution.cancelling",
    ExecutionSucceeded = "execution.succeeded",
    ExecutionFailed = "execution.failed",
    ExecutionCancelled = "execution.cancelled",
    /// The execution has ended, and some nodes still have its pins.
    ExecutionLeftPins = "execution.left_pins",

    StepStarted = "step.started",
    /// The step's quorum let its dependants start before the step ended.
    StepReleased = "step.released",
    /// Some of the step's nodes wait for the end of a blackout.
    StepBlocked = "step.blocked",
    /// A blackout was changed or deleted while some of the execution's nodes were blocked.
    StepRechecked = "step.rechecked",
    StepSucceeded = "step.succeeded",
    StepFailed = "step.failed",
    StepSkipped = "step.skipped",
    StepCancelled = "step.cancelled",

    JobStarted = "job.started",
    JobSucceeded = "job.succeeded",
    JobFailed = "job.failed",
    JobCancelled = "job.cancelled",
    JobUnknown = "job.unknown",

    ApprovalRequested = "approval.requested",
    ApprovalGiven = "approval.given",
    ApprovalRefused = "approval.refused",

    BlackoutSaved = "blackout.saved",
    BlackoutDeleted = "blackout.deleted",
    /// An admin has let one execution ignore blackouts.
    BlackoutOverridden = "blackout.overridden",

    TriggerDue = "trigger.due",
    TriggerSkipped = "trigger.skipped",
    TriggerStopped = "trigger.stopped",
    TriggerResumed = "trigger.resumed",

    AutomationPaused = "automation.paused",
    AutomationResumed = "automation.resumed",

    DestinationSaved = "destination.saved",
    DestinationDeleted = "destination.deleted",

    WorkflowSaved = "workflow.saved",
    WorkflowDeleted = "workflow.deleted",

    RoleSaved = "role.saved",
    RoleDeleted = "role.deleted",

    TraitSaved = "trait.saved",
    TraitDeleted = "trait.deleted",

    QuerySaved = "query.saved",
    QueryDeleted = "query.deleted",

    ViewSaved = "view.saved",
    ViewDeleted = "view.deleted",

    SourceLost = "source.lost",
    SourceRegained = "source.regained",
    SourceChecked = "source.checked",
    SourceRefused = "source.refused",

    CaImported = "ca.imported",
    CaExtended = "ca.extended",
    CaExpiring = "ca.expiring",
    CaExpired = "ca.expired",

    PolicyChanged = "policy.changed",

    ImageDeclared = "image.declared",
    ImageRemoved = "image.removed",

    UserCreated = "user.created",
    UserChanged = "user.changed",
    UserReset = "user.reset",
    UserRemoved = "user.removed",

    TokenCreated = "token.created",
    TokenDeleted = "token.deleted",
    TokenRevoked = "token.revoked",

    OwnerChanged = "owner.changed",

    HostSaved = "host.saved",
    HostDeleted = "host.deleted",
    HostRefused = "host.refused",

    GroupSaved = "group.saved",
    GroupDeleted = "group.deleted",
    GroupResized = "group.resized",
    GroupScaling = "group.scaling",
    /// The group's owner no longer has the right for it.
    GroupPaused = "group.paused",

    CheckSaved = "check.saved",
    CheckDeleted = "check.deleted",
    CheckPassing = "check.passing",
    CheckFailing = "check.failing",
    CheckFlapping = "check.flapping",
    /// The check's owner no longer has the right for it.
    CheckPaused = "check.paused",

    HealingStarted = "healing.started",
    HealingAbandoned = "healing.abandoned",
    HealingStopped = "healing.stopped",
    HealingResumed = "healing.resumed",

    BackupMade = "backup.made",
    BackupRestored = "backup.restored",
    /// An admin confirmed users or tokens that a restore had suspended.
    BackupConfirmed = "backup.confirmed",

    ServerJoined = "server.joined",
    ServerStopped = "server.stopped",
    ServerLost = "server.lost",
    ServerDraining = "server.draining",
    ServerResumed = "server.resumed",

    /// The event that is sent to a destination when an admin tests it. It is never in the log.
    DestinationTest = "destination.test",
}

impl EventKind {
    /// Returns every kind that the log can hold. Kinds with the same subject are adjacent.
    pub fn logged() -> impl Iterator<Item = Self> {
        Self::VARIANTS.iter().copied().filter(|kind| *kind != Self::DestinationTest)
    }

    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// Returns the part before the dot, such as `node`.
    pub fn subject(self) -> &'static str {
        self.as_str().split_once('.').unwrap_or_default().0
    }

    /// Returns the part after the dot, such as `joined`.
    pub fn verb(self) -> &'static str {
        self.as_str().split_once('.').unwrap_or_default().1
    }

    /// Whether `pattern` is this kind's text, or a prefix of it followed by `*`.
    pub fn matches(self, pattern: &str) -> bool {
        match pattern.strip_suffix('*') {
            Some(prefix) => self.as_str().starts_with(prefix),
            None => self.as_str() == pattern,
        }
    }
}

/// Returns every pattern that a filter or a trigger may name: for each subject, `SUBJECT.*` and then its kinds.
pub fn patterns() -> Vec<String> {
    let kinds: Vec<_> = EventKind::logged().collect();
    let mut patterns = Vec::new();
    for of_subject in kinds.chunk_by(|one, next| one.subject() == next.subject()) {
        patterns.push(format!("{}.*", of_subject[0].subject()));
        patterns.extend(of_subject.iter().map(EventKind::to_string));
    }
    patterns
}
