//! Finds the user who is behind a token or an execution, even one who has since been removed.

use thenward_model::access::account::AccountId;
use thenward_model::core::audit::{Author, TokenId};
use thenward_model::executions::execution::ExecutionId;

use crate::{Db, Result, Write};

impl Db {
    /// The name of the user at the end of an account's chain of owners. It is `None` if the command line is there.
    pub async fn person_behind(&mut self, mut account: AccountId) -> Result<Option<String>> {
        let mut followed = Vec::new();
        loop {
            let token = match account {
                AccountId::User(id) => return self.name_of_user(id).await,
                AccountId::Token(id) if followed.contains(&id) => return Ok(None),
                AccountId::Token(id) => id,
            };
            followed.push(token);
            let Some(owner) = self.owner_in("tokens", token).await? else { return Ok(None) };
            account = owner;
        }
    }

    /// The name of the user who made a token, directly or through other tokens. A user has no maker.
    pub async fn maker_of(&mut self, account: AccountId) -> Result<Option<String>> {
        let AccountId::Token(id) = account else { return Ok(None) };
        let Some(maker) = self.token(id).await?.and_then(|token| token.maker) else { return Ok(None) };
        self.person_behind(maker).await
    }

    /// Whether a user has this name, or once had it.
    pub async fn user_ever_named(&mut self, name: &str) -> Result<bool> {
        let sql = "SELECT name FROM users WHERE name = $1 UNION SELECT name FROM removed_users WHERE name = $1";
        Ok(self.optional(sql, params![name], |_| Ok(())).await?.is_some())
    }

    /// The name that an execution was started under and, if that is a token's, those of its maker and its owner then.
    pub async fn execution_starters(&mut self, id: ExecutionId) -> Result<Vec<String>> {
        let sql = "SELECT started_by AS name FROM executions WHERE id = $1
                   UNION SELECT started_for FROM executions WHERE id = $1 AND started_for IS NOT NULL
                   UNION SELECT token_maker FROM executions WHERE id = $1 AND token_maker IS NOT NULL";
        self.all(sql, params![id], |row| row.get("name")).await
    }

    /// The user behind an author who is a token.
    pub(crate) async fn owner_of_author(&mut self, author: &Author) -> Result<Option<String>> {
        let account = match author.token {
            Some(TokenId::Api(id)) => Some(AccountId::Token(id)),
            Some(TokenId::Chef(id)) => self.owner_in("chef_tokens", id).await?,
            None => None,
        };
        let Some(account) = account else { return Ok(None) };
        self.person_behind(account).await
    }

    async fn owner_in(&mut self, table: &str, id: i64) -> Result<Option<AccountId>> {
        let sql = format!("SELECT owner FROM {table} WHERE id = $1");
        Ok(self.optional(sql, params![id], |row| row.get("owner")).await?.flatten())
    }

    async fn name_of_user(&mut self, id: i64) -> Result<Option<String>> {
        let sql = "SELECT name FROM users WHERE id = $1 UNION ALL SELECT name FROM removed_users WHERE user_id = $1";
        self.optional(sql, params![id], |row| row.get("name")).await
    }
}

impl Write {
    /// If the store's author is a token, records its owner and its maker as the people behind an execution's start.
    pub async fn execution_note_starter(&mut self, id: ExecutionId) -> Result<()> {
        let Some(author) = self.store.author.clone() else { return Ok(()) };
        let Some(TokenId::Api(token)) = author.token else { return Ok(()) };
        let owner = self.person_behind(AccountId::Token(token)).await?;
        let maker = self.maker_of(AccountId::Token(token)).await?;
        let sql = "UPDATE executions SET started_for = $2, token_maker = $3 WHERE id = $1";
        self.execute(sql, params![id, owner, maker]).await?;
        Ok(())
    }

    /// Keeps the name of a user who is about to be deleted.
    pub(crate) async fn user_keep_name(&mut self, id: i64) -> Result<()> {
        let sql = "INSERT INTO removed_users (user_id, name) SELECT id, name FROM users WHERE id = $1";
        self.execute(sql, params![id]).await?;
        Ok(())
    }
}
