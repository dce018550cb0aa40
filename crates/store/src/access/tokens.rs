//! Tokens for the API and for Chef's data collector. Only the digests of their secrets are stored.

use chrono::{DateTime, Utc};
use thenward_model::access::account::{AccountId, ApiToken, ApiTokenRequest, ApiTokenState};
use thenward_model::core::list::List;
use thenward_model::fleet::source::ChefToken;

use crate::access::owners::select_with_owner;
use crate::database::db::Filter;
use crate::database::value::{Json, Row};
use crate::{Db, Result, Write};

impl Db {
    /// One page of the API tokens, newest first.
    pub async fn tokens(&mut self, (before, size): (Option<i64>, u32)) -> Result<List<ApiToken>> {
        let total = self.value("SELECT count(*) AS value FROM tokens", params![]).await?;
        let (page, params) = Filter::default().and("id < ?", before).page("id DESC", size);
        let tokens = self.all(select_with_owner("tokens", &page), params, read_token).await?;
        Ok(List::page(tokens, size, total, |token| token.id.to_string()))
    }

    pub async fn token(&mut self, id: i64) -> Result<Option<ApiToken>> {
        self.optional(select_with_owner("tokens", "WHERE id = $1"), params![id], read_token).await
    }

    pub async fn token_with_digest(&mut self, digest: &str) -> Result<Option<ApiToken>> {
        self.optional(select_with_owner("tokens", "WHERE digest = $1"), params![digest], read_token).await
    }

    /// The API tokens that are not revoked, oldest first. Those that have expired are among them.
    pub async fn tokens_unrevoked(&mut self) -> Result<Vec<ApiToken>> {
        self.all(select_with_owner("tokens", "WHERE revoked = 0 ORDER BY id"), params![], read_token).await
    }

    /// The next time at which a valid API token expires, among those that have ever been used.
    pub async fn tokens_next_expiry(&mut self, now: DateTime<Utc>) -> Result<Option<DateTime<Utc>>> {
        let sql =
            "SELECT min(expires_at) AS value FROM tokens WHERE revoked = 0 AND used_at IS NOT NULL AND expires_at > $1";
        self.value(sql, params![now]).await
    }
}

impl Write {
    /// Stores an API token. One that is made through another token has that token's maker.
    pub async fn token_create(
        &mut self,
        digest: &str,
        request: &ApiTokenRequest,
        expires_at: DateTime<Utc>,
        (created_by, owner): (&str, Option<AccountId>),
        made_through: Option<AccountId>,
    ) -> Result<ApiToken> {
        let (maker, is_handed_over) = match made_through {
            Some(AccountId::Token(id)) => {
                self.token(id).await?.map_or((None, false), |it| (it.maker, it.is_handed_over))
            }
            user => (user, false),
        };
        let sql = "INSERT INTO tokens (digest, name, rights, revoked, expires_at, created_by, created_at, owner)
                   VALUES ($1, $2, $3, 0, $4, $5, $6, $7) RETURNING id AS value";
        let params = params![digest, request.name, Json(&request.rights), expires_at, created_by, self.now(), owner];
        let id: i64 = self.value(sql, params).await?;
        let sql = "UPDATE tokens SET maker = $2, is_handed_over = $3 WHERE id = $1";
        self.execute(sql, params![id, maker, is_handed_over]).await?;
        self.one(select_with_owner("tokens", "WHERE id = $1"), params![id], read_token).await
    }

    pub async fn token_revoke(&mut self, id: i64) -> Result<ApiToken> {
        self.execute("UPDATE tokens SET revoked = 1 WHERE id = $1", params![id]).await?;
        self.access_changed().await?;
        self.one(select_with_owner("tokens", "WHERE id = $1"), params![id], read_token).await
    }

    /// Gives an API token to an owner, which may be its present one. It then outlasts its maker.
    pub async fn token_hand_over(&mut self, id: i64, owner: AccountId) -> Result<()> {
        self.execute("UPDATE tokens SET owner = $2, is_handed_over = 1 WHERE id = $1", params![id, owner]).await?;
        self.access_changed().await
    }

    /// Records that an API token has been used just now.
    pub async fn token_note_use(&mut self, id: i64) -> Result<()> {
        self.execute("UPDATE tokens SET used_at = $2 WHERE id = $1", params![id, self.now()]).await?;
        Ok(())
    }
}

fn read_token(row: &Row) -> Result<ApiToken> {
    let expires_at = row.get("expires_at")?;
    Ok(ApiToken {
        id: row.get("id")?,
        name: row.get("name")?,
        rights: row.json("rights")?,
        state: match row.get("revoked")? {
            true => ApiTokenState::Revoked,
            false if expires_at <= row.read_at => ApiTokenState::Expired,
            false if row.get("suspended")? => ApiTokenState::Suspended,
            false => ApiTokenState::Active,
        },
        owner: row.get("owner_name")?,
        owner_id: row.get("owner")?,
        maker: row.get("maker")?,
        is_handed_over: row.get("is_handed_over")?,
        created_by: row.get("created_by")?,
        created_at: row.get("created_at")?,
        expires_at,
        used_at: row.get("used_at")?,
        token: None,
        warnings: Vec::new(),
    })
}

/// The tokens that Chef's data collector sends.
impl Db {
    /// All Chef tokens, newest first.
    pub async fn chef_tokens(&mut self) -> Result<Vec<ChefToken>> {
        self.all(select_with_owner("chef_tokens", "ORDER BY id DESC"), params![], read_chef_token).await
    }

    pub async fn chef_token(&mut self, digest: &str) -> Result<Option<ChefToken>> {
        self.optional(select_with_owner("chef_tokens", "WHERE digest = $1"), params![digest], read_chef_token).await
    }

    /// Whether any Chef token is tied to this node.
    pub async fn chef_token_exists_for(&mut self, node: &str) -> Result<bool> {
        self.value("SELECT count(*) AS value FROM chef_tokens WHERE node = $1", params![node]).await
    }
}

impl Write {
    /// Stores a Chef token. With `node`, the token is tied to that node.
    pub async fn chef_token_create(
        &mut self,
        digest: &str,
        node: Option<&str>,
        (created_by, owner): (&str, Option<AccountId>),
    ) -> Result<ChefToken> {
        let sql = "INSERT INTO chef_tokens (digest, node, created_by, created_at, owner) VALUES ($1, $2, $3, $4, $5)";
        self.execute(sql, params![digest, node, created_by, self.now(), owner]).await?;
        self.one(select_with_owner("chef_tokens", "WHERE digest = $1"), params![digest], read_chef_token).await
    }

    pub async fn chef_token_set_owner(&mut self, id: i64, owner: AccountId) -> Result<()> {
        self.execute("UPDATE chef_tokens SET owner = $2 WHERE id = $1", params![id, owner]).await?;
        Ok(())
    }

    pub async fn chef_tokens_delete_for(&mut self, node: &str) -> Result<()> {
        self.execute("DELETE FROM chef_tokens WHERE node = $1", params![node]).await?;
        Ok(())
    }

    /// Deletes a Chef token, and returns it if it existed.
    pub async fn chef_token_delete(&mut self, id: i64) -> Result<Option<ChefToken>> {
        let token =
            self.optional(select_with_owner("chef_tokens", "WHERE id = $1"), params![id], read_chef_token).await?;
        self.execute("DELETE FROM chef_tokens WHERE id = $1", params![id]).await?;
        Ok(token)
    }
}

fn read_chef_token(row: &Row) -> Result<ChefToken> {
    Ok(ChefToken {
        id: row.get("id")?,
        node: row.get("node")?,
        suspended: row.get("suspended")?,
        owner: row.get("owner_name")?,
        owner_id: row.get("owner")?,
        created_by: row.get("created_by")?,
        created_at: row.get("created_at")?,
        token: None,
    })
}
