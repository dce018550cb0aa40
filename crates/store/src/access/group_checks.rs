//! When the groups of each LDAP or OIDC user were last confirmed, and what is needed to ask again.

use chrono::{DateTime, Utc};

use crate::database::value::Row;
use crate::{Db, Result, Write};

/// The state of the checks on one user's groups.
#[derive(Clone, PartialEq)]
pub struct GroupCheckRow {
    pub user: i64,
    pub name: String,
    pub subject: String,
    pub signed_in_at: Option<DateTime<Utc>>,
    /// The OIDC provider's refresh token, encrypted.
    pub refresh_token: Option<Vec<u8>>,
    /// It is `None` once the user's sessions have been ended because their groups could not be confirmed.
    pub confirmed_at: Option<DateTime<Utc>>,
    /// Why the last check did not confirm the groups.
    pub problem: Option<String>,
}

impl Db {
    /// One row for each LDAP or OIDC user, sorted by name.
    pub async fn group_checks(&mut self) -> Result<Vec<GroupCheckRow>> {
        self.all("SELECT * FROM users WHERE subject IS NOT NULL ORDER BY name", params![], read_group_check).await
    }

    pub async fn group_check(&mut self, user: i64) -> Result<Option<GroupCheckRow>> {
        let sql = "SELECT * FROM users WHERE id = $1 AND subject IS NOT NULL";
        self.optional(sql, params![user], read_group_check).await
    }
}

impl Write {
    /// Stores the refresh token, the time of confirmation and the problem.
    pub async fn group_check_save(&mut self, check: &GroupCheckRow) -> Result<()> {
        let sql = "UPDATE users SET refresh_token = $2, groups_confirmed_at = $3, groups_problem = $4 WHERE id = $1";
        let GroupCheckRow { user, refresh_token, confirmed_at, problem, .. } = check;
        self.execute(sql, params![user, refresh_token.clone(), confirmed_at, problem]).await?;
        Ok(())
    }
}

fn read_group_check(row: &Row) -> Result<GroupCheckRow> {
    Ok(GroupCheckRow {
        user: row.get("id")?,
        name: row.get("name")?,
        subject: row.get("subject")?,
        signed_in_at: row.get("signed_in_at")?,
        refresh_token: row.get("refresh_token")?,
        confirmed_at: row.get("groups_confirmed_at")?,
        problem: row.get("groups_problem")?,
    })
}
