//! The `suspended` column, which a restore sets on users and on every kind of token.

use chrono::{DateTime, Utc};
use thenward_model::access::account::{AccountId, User};
use thenward_model::access::suspension::{Suspended, SuspendedId, SuspendedKind};
use thenward_model::core::rights::Rights;
use thenward_model::core::text::count;

use super::owners::owner_name_sql;
use super::users::read_user;
use crate::database::value::Row;
use crate::{Db, Result, Write};

const KINDS: [SuspendedKind; 4] =
    [SuspendedKind::User, SuspendedKind::ApiToken, SuspendedKind::EnrolmentToken, SuspendedKind::ChefToken];

/// A suspended user or token.
pub struct SuspendedRow {
    pub item: Suspended,
    /// The owner of a token. A user has none.
    pub owner: Option<AccountId>,
}

impl Db {
    /// All that is suspended and could otherwise be used: users first, and each kind oldest first.
    pub async fn suspensions(&mut self) -> Result<Vec<SuspendedRow>> {
        let mut rows = Vec::new();
        for kind in KINDS {
            let sql = format!(
                "SELECT t.*, {} AS owner_name FROM {} t WHERE t.suspended = 1 AND {} ORDER BY t.id",
                owner_name_sql("t.owner"),
                table_of(kind),
                usable_sql(kind),
            );
            rows.extend(self.all(sql, params![self.now()], |row| read_suspended(kind, row)).await?);
        }
        Ok(rows)
    }

    /// The length of [`Self::suspensions`].
    pub async fn suspensions_count(&mut self) -> Result<u64> {
        let count_of = |kind| {
            format!("(SELECT count(*) FROM {} t WHERE t.suspended = 1 AND {})", table_of(kind), usable_sql(kind))
        };
        self.value(format!("SELECT {} AS value", KINDS.map(count_of).join(" + ")), params![self.now()]).await
    }
}

impl Write {
    /// Suspends every user, and every token that can still be used.
    pub async fn suspensions_begin(&mut self) -> Result<()> {
        for kind in KINDS {
            let sql = format!("UPDATE {} AS t SET suspended = 1 WHERE {}", table_of(kind), usable_sql(kind));
            self.execute(sql, params![self.now()]).await?;
        }
        self.access_changed().await
    }

    pub async fn suspension_lift(&mut self, id: SuspendedId) -> Result<()> {
        let sql = format!("UPDATE {} SET suspended = 0 WHERE id = $1", table_of(id.kind));
        self.execute(sql, params![id.number]).await?;
        Ok(())
    }
}

fn table_of(kind: SuspendedKind) -> &'static str {
    match kind {
        SuspendedKind::User => "users",
        SuspendedKind::ApiToken => "tokens",
        SuspendedKind::EnrolmentToken => "enrolment_tokens",
        SuspendedKind::ChefToken => "chef_tokens",
    }
}

/// The condition that the row `t` has not ended by the time `$1`. Each names `$1`, so that all take that parameter.
fn usable_sql(kind: SuspendedKind) -> &'static str {
    match kind {
        SuspendedKind::User | SuspendedKind::ChefToken => "CAST($1 AS BIGINT) IS NOT NULL",
        // What an expired token owns goes on acting, so such a token must be confirmed too.
        SuspendedKind::ApiToken => "t.revoked = 0 AND CAST($1 AS BIGINT) IS NOT NULL",
        SuspendedKind::EnrolmentToken => "t.revoked = 0 AND t.expires_at > $1 AND t.used < t.uses",
    }
}

fn read_suspended(kind: SuspendedKind, row: &Row) -> Result<SuspendedRow> {
    let number: i64 = row.get("id")?;
    let (name, allows) = match kind {
        SuspendedKind::User | SuspendedKind::ApiToken => (row.get("name")?, row.json::<Rights>("rights")?.to_string()),
        SuspendedKind::EnrolmentToken => (format!("#{number}"), describe_enrolment(row)?),
        SuspendedKind::ChefToken => {
            let node: Option<String> = row.get("node")?;
            (
                format!("#{number}"),
                format!("reports for {}", node.as_deref().unwrap_or("any node that has no token of its own")),
            )
        }
    };
    // The `owner` of a user is whoever gave their open link, and a restore has ended every link.
    let (owner, owner_name) =
        if kind == SuspendedKind::User { (None, None) } else { (row.get("owner")?, row.get("owner_name")?) };
    let created_at: DateTime<Utc> = row.get("created_at")?;
    let sign_in = if kind == SuspendedKind::User { Some(User::from(read_user(row)?).sign_in) } else { None };
    let id = SuspendedId { kind, number };
    let item = Suspended { id, kind, name, sign_in, allows, owner: owner_name, created_at };
    Ok(SuspendedRow { item, owner })
}

fn describe_enrolment(row: &Row) -> Result<String> {
    let uses_left = row.get::<u32>("uses")?.saturating_sub(row.get("used")?);
    let names = row.get::<Option<String>>("names")?.map(|names| format!(" named {names}")).unwrap_or_default();
    let role = row.get::<Option<String>>("role")?.map(|role| format!(" with the role {role}")).unwrap_or_default();
    Ok(format!("enrols {}{names}{role}", count(uses_left, "node")))
}
