//! Checks the groups of LDAP and OIDC users again, so that a change there holds here without a new sign-in.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use thenward_core::tasks::{RoundErrors, Task};
use thenward_core::{Actor, Error, Result};
use thenward_model::access::account::SignIn;
use thenward_model::core::audit::{ActorKind, Author, Change};
use thenward_model::core::rights::Permission;
use thenward_store::{GroupCheckRow, UserRow, Write};

use super::Sessions;
use super::sources::Standing;
use crate::user_changes::{change_rights, delete_user};

/// How long a session lasts from signing in.
pub const SESSION_LIFETIME: TimeDelta = TimeDelta::hours(24);
/// The time between two checks of a user who can have no session, but may own things.
const IDLE_RECHECK: Duration = Duration::from_secs(3600);
const MAX_ROUND_INTERVAL: Duration = Duration::from_secs(30);
/// A round stops asking a source that has left this many checks in a row unanswered, since each may take long to fail.
const MAX_UNANSWERED: u32 = 3;

/// The task that asks the directory and the provider about each of their users.
pub struct GroupCheckTask {
    sessions: Arc<Sessions>,
    /// When each user was last asked about, whatever the answer.
    asked_at: HashMap<i64, DateTime<Utc>>,
}

impl GroupCheckTask {
    pub fn new(sessions: Arc<Sessions>) -> Self {
        Self { sessions, asked_at: HashMap::new() }
    }

    /// Checks each user of one source who is due. Those who have waited longest go first.
    async fn check_due(&mut self, mut checks: Vec<GroupCheckRow>, errors: &mut RoundErrors) {
        checks.retain(|check| self.is_due(check));
        checks.sort_by_key(|check| self.last_asked(check));
        let mut unanswered = 0;
        for check in checks {
            if unanswered >= MAX_UNANSWERED {
                errors.record(self.sessions.end_if_overdue(&check).await);
                continue;
            }
            self.asked_at.insert(check.user, self.sessions.core.now());
            let is_answered = errors.record(self.sessions.check_groups(check).await).unwrap_or(true);
            unanswered = if is_answered { 0 } else { unanswered + 1 };
        }
    }

    fn is_due(&self, check: &GroupCheckRow) -> bool {
        let now = self.sessions.core.now();
        let recheck = self.sessions.settings.recheck;
        let interval = if may_have_session(check, now) { recheck } else { recheck.max(IDLE_RECHECK) };
        self.last_asked(check).is_none_or(|at| now >= at + interval) || self.sessions.is_overdue(check)
    }

    fn last_asked(&self, check: &GroupCheckRow) -> Option<DateTime<Utc>> {
        self.asked_at.get(&check.user).copied().max(check.confirmed_at)
    }
}

#[async_trait::async_trait]
impl Task for GroupCheckTask {
    fn name(&self) -> String {
        "user-groups".into()
    }

    async fn run(&mut self) -> Result<Duration> {
        let checks = self.sessions.core.read().group_checks().await?;
        let (of_directory, of_provider) = checks.into_iter().partition(is_of_directory);
        let mut errors = RoundErrors::default();
        self.check_due(of_directory, &mut errors).await;
        self.check_due(of_provider, &mut errors).await;
        errors.into_result()?;
        Ok(self.sessions.settings.recheck.min(MAX_ROUND_INTERVAL))
    }
}

impl Sessions {
    /// Lists the names of the users whose groups could not be confirmed, by the cause.
    pub async fn unconfirmed_users(&self, actor: &Actor) -> Result<BTreeMap<String, Vec<String>>> {
        actor.require(Permission::Administer)?;
        let mut by_problem = BTreeMap::<_, Vec<_>>::new();
        for check in self.core.read().group_checks().await? {
            if let Some(problem) = check.problem {
                by_problem.entry(problem).or_default().push(check.name);
            }
        }
        Ok(by_problem)
    }

    /// Asks the user's source, and acts on the answer. The result is false if the source gave none.
    async fn check_groups(&self, check: GroupCheckRow) -> Result<bool> {
        let mut next = check.clone();
        let standing = if is_of_directory(&check) {
            self.ask_directory(&check).await
        } else if let Some(mut token) = self.refresh_token(&check) {
            let standing = self.ask_provider(&check, &mut token).await;
            // The provider may have used the old token up, even if the rest of the check failed.
            next.refresh_token = Some(self.core.seal_json(&token)?);
            standing
        } else {
            self.end_if_overdue(&check).await?;
            return Ok(true);
        };
        let is_answered = !matches!(standing, Standing::Unknown(_));
        self.apply_standing(&check, next, standing).await?;
        Ok(is_answered)
    }

    /// A token that cannot be decrypted counts as none, so that the user's sessions still end in time.
    fn refresh_token(&self, check: &GroupCheckRow) -> Option<String> {
        self.core.unseal_json(check.refresh_token.as_ref()?).inspect_err(Error::log).ok()
    }

    async fn ask_directory(&self, check: &GroupCheckRow) -> Standing {
        match &self.settings.directory {
            Some(directory) => directory.standing(&check.subject).await,
            None => Standing::Unknown("The config file has no [ldap] section".into()),
        }
    }

    async fn ask_provider(&self, check: &GroupCheckRow, refresh_token: &mut String) -> Standing {
        match &self.settings.provider {
            Some(provider) => provider.standing(&check.subject, refresh_token).await,
            None => Standing::Unknown("The config file has no [oidc] section".into()),
        }
    }

    /// Stores what follows from a source's answer. `asked` is the state that it was asked in.
    async fn apply_standing(&self, asked: &GroupCheckRow, mut next: GroupCheckRow, standing: Standing) -> Result<()> {
        let Some((mut write, mut user)) = self.lock_unchanged(asked).await? else { return Ok(()) };
        let who = source_name(asked);
        match standing {
            Standing::Member(rights) => {
                change_rights(&self.ownership, &mut write, who, &mut user, rights).await?;
                write.user_save(&user).await?;
                next.confirmed_at = Some(write.now());
                next.problem = None;
            }
            Standing::NoAccess => delete_user(&self.ownership, &mut write, who, &user).await?,
            Standing::Doubtful(why) => {
                end_sessions(&mut write, user, &mut next, &why).await?;
                next.problem = Some(why);
            }
            Standing::SignedOut => {
                end_sessions(&mut write, user, &mut next, "The OIDC provider has ended that sign-in").await?;
                next.refresh_token = None;
                next.problem = None;
            }
            Standing::Unknown(why) => {
                if self.is_overdue(asked) {
                    end_sessions(&mut write, user, &mut next, &why).await?;
                }
                next.problem = Some(why);
            }
        }
        if let Some(problem) = next.problem.as_ref().filter(|_| next.problem != asked.problem) {
            tracing::warn!("The groups of {} cannot be confirmed. {problem}", asked.name);
        }
        write.group_check_save(&next).await?;
        Ok(write.commit().await?)
    }

    /// Ends the sessions of a user who cannot be asked about, once the grace period is over.
    async fn end_if_overdue(&self, check: &GroupCheckRow) -> Result<()> {
        if !self.is_overdue(check) {
            return Ok(());
        }
        let Some((mut write, user)) = self.lock_unchanged(check).await? else { return Ok(()) };
        let mut next = check.clone();
        let why = check.problem.as_deref().unwrap_or("Their groups could not be confirmed in time");
        end_sessions(&mut write, user, &mut next, why).await?;
        write.group_check_save(&next).await?;
        Ok(write.commit().await?)
    }

    /// Whether the user may have a session that has outlasted the grace period.
    fn is_overdue(&self, check: &GroupCheckRow) -> bool {
        let now = self.core.now();
        let allowed = self.settings.recheck + self.settings.grace;
        may_have_session(check, now) && check.confirmed_at.is_some_and(|at| now >= at + allowed)
    }

    /// Takes the writer lock in the source's name. It gives `None` if the user has since signed in or been removed,
    /// since an answer from before that is out of date.
    async fn lock_unchanged(&self, check: &GroupCheckRow) -> Result<Option<(Write, UserRow)>> {
        let name = source_name(check).to_owned();
        let author = Author { name, kind: ActorKind::Directory, address: None, token: None };
        let mut write = self.core.store().acting_for(Some(author)).write().await?;
        if write.group_check(check.user).await?.as_ref() != Some(check) {
            return Ok(None);
        }
        let user = write.user(check.user).await?;
        Ok(user.map(|user| (write, user)))
    }
}

/// Ends the user's sessions, and audits that if they may have had one. The caller must then save `check`.
async fn end_sessions(write: &mut Write, mut user: UserRow, check: &mut GroupCheckRow, why: &str) -> Result<()> {
    let had_session = may_have_session(check, write.now());
    if check.confirmed_at.take().is_none() || !had_session {
        return Ok(());
    }
    user.epoch += 1;
    write.user_save(&user).await?;
    let message = format!("{} was signed out. {why}", user.name);
    Ok(write.audit_append("session.ended", &message, &Change::new(&user.name, (), ())).await?)
}

fn may_have_session(check: &GroupCheckRow, now: DateTime<Utc>) -> bool {
    check.signed_in_at.is_some_and(|at| now < at + SESSION_LIFETIME)
}

fn is_of_directory(check: &GroupCheckRow) -> bool {
    SignIn::of_subject(&check.subject) == SignIn::Ldap
}

/// The name under which events and the audit log record what a check changes. No user or token can have it.
fn source_name(check: &GroupCheckRow) -> &'static str {
    if is_of_directory(check) { "(LDAP)" } else { "(OIDC)" }
}
