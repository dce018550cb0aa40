//! The `owner` column, which every table of things that can act has.

use thenward_model::access::account::AccountId;
use thenward_model::core::rights::Identity;
use thenward_model::executions::execution::ExecutionId;
use thenward_model::fleet::node::NodeId;

use crate::database::value::Row;
use crate::{Db, Result};

/// A user or an API token that may own things.
pub struct AccountRow {
    /// The name, and the rights as they are stored.
    pub identity: Identity,
    /// The owner of a token. A user has none.
    pub owner: Option<AccountId>,
    pub is_revoked: bool,
    /// Whether a restore has suspended the account, and no admin has confirmed it yet.
    pub is_suspended: bool,
    pub is_service: bool,
}

impl Db {
    /// An account, or `None` for a user who has been removed.
    pub async fn account(&mut self, account: AccountId) -> Result<Option<AccountRow>> {
        let (sql, id) = match account {
            AccountId::User(id) => {
                let columns = "CAST(NULL AS TEXT) AS owner, CAST(0 AS BIGINT) AS revoked, suspended, is_service";
                (format!("SELECT name, rights, {columns} FROM users WHERE id = $1"), id)
            }
            AccountId::Token(id) => {
                let columns = "owner, revoked, suspended, CAST(0 AS BIGINT) AS is_service";
                (format!("SELECT name, rights, {columns} FROM tokens WHERE id = $1"), id)
            }
        };
        self.optional(sql, params![id], read_account).await
    }

    /// The owner of an execution, who also owns the enrolment tokens that its steps make.
    pub async fn owner_of_execution(&mut self, id: ExecutionId) -> Result<Option<AccountId>> {
        let sql = "SELECT owner FROM executions WHERE id = $1";
        Ok(self.optional(sql, params![id], |row| row.get("owner")).await?.flatten())
    }

    /// The owner of the execution that holds a node.
    pub async fn owner_of_hold(&mut self, node: NodeId) -> Result<Option<AccountId>> {
        let sql = "SELECT e.owner FROM turns t JOIN executions e ON e.id = t.execution_id WHERE t.holds = $1";
        Ok(self.optional(sql, params![node], |row| row.get("owner")).await?.flatten())
    }
}

/// The SQL for the name of the account in `column`, which must be qualified by its table.
///
/// It gives NULL if the column is NULL, and a name such as `ann (removed)` if the user no longer exists.
pub(crate) fn owner_name_sql(column: &str) -> String {
    // The id stands between `{"user":` or `{"token":`, and the closing brace.
    let id_after = |prefix: usize| format!("CAST(rtrim(substr({column}, {}), '}}') AS BIGINT)", prefix + 1);
    let (user_id, token_id) = (id_after(8), id_after(9));
    format!(
        "CASE substr({column}, 3, 1)
         WHEN 'u' THEN coalesce(
             (SELECT o.name FROM users o WHERE o.id = {user_id}),
             (SELECT o.name || ' (removed)' FROM removed_users o WHERE o.user_id = {user_id}),
             '(removed user)')
         WHEN 't' THEN (SELECT o.name FROM tokens o WHERE o.id = {token_id}) END"
    )
}

/// The SQL that selects every column of a table, and `owner_name`. `clauses` follow the table's name.
pub(crate) fn select_with_owner(table: &str, clauses: &str) -> String {
    format!("SELECT *, {} AS owner_name FROM {table} {clauses}", owner_name_sql(&format!("{table}.owner")))
}

fn read_account(row: &Row) -> Result<AccountRow> {
    Ok(AccountRow {
        identity: Identity { name: row.get("name")?, rights: row.json("rights")? },
        owner: row.get("owner")?,
        is_revoked: row.get("revoked")?,
        is_suspended: row.get("suspended")?,
        is_service: row.get("is_service")?,
    })
}
