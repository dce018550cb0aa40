//! Users, tokens and sessions. Only digests of their secrets are kept.

use chrono::{DateTime, Utc};
use thenward_model::access::{Access, Identity};
use thenward_model::source::ChefToken;

use crate::value::Row;
use crate::{Db, Result, Write};

pub struct User {
    pub id: i64,
    pub identity: Identity,
    pub password_hash: String,
}

impl Db {
    pub async fn user(&mut self, id: i64) -> Result<Option<User>> {
        self.optional("SELECT * FROM users WHERE id = $1", params![id], read_user).await
    }

    pub async fn user_named(&mut self, name: &str) -> Result<Option<User>> {
        self.optional("SELECT * FROM users WHERE name = $1", params![name], read_user).await
    }

    pub async fn users_count(&mut self) -> Result<u64> {
        self.value("SELECT count(*) AS value FROM users", params![]).await
    }

    pub async fn token(&mut self, digest: &str) -> Result<Option<Identity>> {
        self.optional("SELECT name, access FROM tokens WHERE digest = $1", params![digest], read_identity).await
    }

    /// Its data and when it expires.
    pub async fn session(&mut self, digest: &str, now: DateTime<Utc>) -> Result<Option<(String, DateTime<Utc>)>> {
        let sql = "SELECT data, expires_at FROM sessions WHERE digest = $1 AND expires_at > $2";
        self.optional(sql, params![digest, now], |row| Ok((row.get("data")?, row.get("expires_at")?))).await
    }
}

impl Write {
    pub async fn user_create(&mut self, identity: &Identity, password_hash: &str) -> Result<i64> {
        let sql =
            "INSERT INTO users (name, access, password_hash, created_at) VALUES ($1, $2, $3, $4) RETURNING id AS value";
        let params = params![identity.name, identity.access, password_hash, self.now()];
        self.value(sql, params).await
    }

    pub async fn token_create(&mut self, name: &str, access: Access, digest: &str) -> Result<()> {
        let sql = "INSERT INTO tokens (name, access, digest, created_at) VALUES ($1, $2, $3, $4)";
        self.execute(sql, params![name, access, digest, self.now()]).await.map(drop)
    }

    /// Also drops the sessions that have expired.
    pub async fn session_create(&mut self, digest: &str, data: &str, expires_at: DateTime<Utc>) -> Result<()> {
        self.execute("DELETE FROM sessions WHERE expires_at <= $1", params![self.now()]).await?;
        let sql = "INSERT INTO sessions (digest, data, expires_at) VALUES ($1, $2, $3)";
        self.execute(sql, params![digest, data, expires_at]).await.map(drop)
    }

    /// Never brings back a session that has been ended.
    pub async fn session_update(&mut self, digest: &str, data: &str, expires_at: DateTime<Utc>) -> Result<()> {
        let sql = "UPDATE sessions SET data = $2, expires_at = $3 WHERE digest = $1";
        self.execute(sql, params![digest, data, expires_at]).await.map(drop)
    }

    pub async fn session_delete(&mut self, digest: &str) -> Result<()> {
        self.execute("DELETE FROM sessions WHERE digest = $1", params![digest]).await.map(drop)
    }
}

fn read_identity(row: &Row) -> Result<Identity> {
    Ok(Identity { name: row.get("name")?, access: row.get("access")? })
}

fn read_user(row: &Row) -> Result<User> {
    Ok(User { id: row.get("id")?, identity: read_identity(row)?, password_hash: row.get("password_hash")? })
}

/// The tokens that Chef's data collector sends.
impl Db {
    /// Newest first.
    pub async fn chef_tokens(&mut self) -> Result<Vec<ChefToken>> {
        self.all("SELECT * FROM chef_tokens ORDER BY id DESC", params![], read_chef_token).await
    }

    pub async fn chef_token(&mut self, digest: &str) -> Result<Option<ChefToken>> {
        self.optional("SELECT * FROM chef_tokens WHERE digest = $1", params![digest], read_chef_token).await
    }

    pub async fn chef_token_exists_for(&mut self, node: &str) -> Result<bool> {
        self.value("SELECT count(*) AS value FROM chef_tokens WHERE node = $1", params![node]).await
    }
}

impl Write {
    pub async fn chef_token_create(&mut self, digest: &str, node: Option<&str>, by: &str) -> Result<ChefToken> {
        let params = params![digest, node, by, self.now()];
        self.one(
            "INSERT INTO chef_tokens (digest, node, created_by, created_at) VALUES ($1, $2, $3, $4) RETURNING *",
            params,
            read_chef_token,
        )
        .await
    }

    /// Answers whether there was one.
    pub async fn chef_tokens_delete_for(&mut self, node: &str) -> Result<()> {
        self.execute("DELETE FROM chef_tokens WHERE node = $1", params![node]).await.map(drop)
    }

    pub async fn chef_token_delete(&mut self, id: i64) -> Result<bool> {
        Ok(self.execute("DELETE FROM chef_tokens WHERE id = $1", params![id]).await? > 0)
    }
}

fn read_chef_token(row: &Row) -> Result<ChefToken> {
    Ok(ChefToken {
        id: row.get("id")?,
        node: row.get("node")?,
        created_by: row.get("created_by")?,
        created_at: row.get("created_at")?,
        token: None,
    })
}
