//! Users and their sessions. Only digests of their secrets are kept.

use chrono::{DateTime, Utc};
use thenward_model::access::account::{AccountId, SignIn, User};
use thenward_model::core::rights::Rights;

use crate::database::value::{Json, Row};
use crate::{Db, Result, Write};

/// A user as stored, including the credentials that the API never shows.
#[derive(Clone)]
pub struct UserRow {
    pub id: i64,
    pub name: String,
    pub rights: Rights,
    pub password_hash: Option<String>,
    /// The LDAP directory or OIDC provider, together with its own id for the user.
    pub subject: Option<String>,
    /// A counter that is raised to end the user's sessions. A session is valid only in the epoch in which it began.
    pub epoch: u32,
    /// The digest of the secret in the user's link for choosing a password, and when the link expires.
    pub link: Option<(String, DateTime<Utc>)>,
    /// Whoever gave the link. It works only while they are an admin.
    pub link_owner: Option<AccountId>,
    /// Whether this is a service account, which never has a way to sign in.
    pub is_service: bool,
    pub created_at: DateTime<Utc>,
    pub signed_in_at: Option<DateTime<Utc>>,
    /// Whether a restore has suspended the user. Saving the user does not store this.
    pub is_suspended: bool,
}

impl From<UserRow> for User {
    fn from(
        UserRow {
            name, rights, password_hash, subject, link, is_service, created_at, signed_in_at, is_suspended, ..
        }: UserRow,
    ) -> Self {
        let sign_in = match (subject, password_hash) {
            _ if is_service => SignIn::Service,
            (Some(subject), _) => SignIn::of_subject(&subject),
            (None, Some(_)) => SignIn::Password,
            (None, None) => SignIn::Invited,
        };
        let link_expires_at = link.map(|(_digest, expires_at)| expires_at);
        Self {
            name,
            rights,
            sign_in,
            suspended: is_suspended,
            created_at,
            signed_in_at,
            link: None,
            link_expires_at,
            warnings: Vec::new(),
        }
    }
}

impl Db {
    /// All users, sorted by name.
    pub async fn users(&mut self) -> Result<Vec<UserRow>> {
        self.all("SELECT * FROM users ORDER BY name", params![], read_user).await
    }

    pub async fn user(&mut self, id: i64) -> Result<Option<UserRow>> {
        self.optional("SELECT * FROM users WHERE id = $1", params![id], read_user).await
    }

    pub async fn user_named(&mut self, name: &str) -> Result<Option<UserRow>> {
        self.optional("SELECT * FROM users WHERE name = $1", params![name], read_user).await
    }

    pub async fn user_of_subject(&mut self, subject: &str) -> Result<Option<UserRow>> {
        self.optional("SELECT * FROM users WHERE subject = $1", params![subject], read_user).await
    }

    /// The user whose link for choosing a password has this digest, unless the link has expired.
    pub async fn user_with_link(&mut self, digest: &str, now: DateTime<Utc>) -> Result<Option<UserRow>> {
        let sql = "SELECT * FROM users WHERE link_digest = $1 AND link_expires_at > $2";
        self.optional(sql, params![digest, now], read_user).await
    }

    /// The number of users, without the service accounts.
    pub async fn users_count(&mut self) -> Result<u64> {
        self.value("SELECT count(*) AS value FROM users WHERE is_service = 0", params![]).await
    }

    pub async fn users_and_service_accounts_count(&mut self) -> Result<u64> {
        self.value("SELECT count(*) AS value FROM users", params![]).await
    }

    /// A session's data and when it expires. It is `None` if the session has expired or does not exist.
    pub async fn session(&mut self, digest: &str, now: DateTime<Utc>) -> Result<Option<(String, DateTime<Utc>)>> {
        let sql = "SELECT data, expires_at FROM sessions WHERE digest = $1 AND expires_at > $2";
        self.optional(sql, params![digest, now], |row| Ok((row.get("data")?, row.get("expires_at")?))).await
    }
}

impl Write {
    /// Creates a user who has no way to sign in yet.
    pub async fn user_create(&mut self, name: &str, rights: &Rights) -> Result<UserRow> {
        let sql = "INSERT INTO users (name, rights, epoch, created_at) VALUES ($1, $2, 0, $3) RETURNING *";
        let params = params![name, Json(rights), self.now()];
        self.one(sql, params, read_user).await
    }

    /// Stores every field of a user except the name and the time of creation.
    pub async fn user_save(&mut self, user: &UserRow) -> Result<()> {
        let sql = "UPDATE users SET rights = $2, password_hash = $3, subject = $4, epoch = $5, signed_in_at = $6,
                   link_digest = $7, link_expires_at = $8 WHERE id = $1";
        let UserRow { id, rights, password_hash, subject, epoch, signed_in_at, .. } = user;
        let (digest, expires_at) = user.link.clone().unzip();
        let params = params![id, Json(rights), password_hash, subject, epoch, signed_in_at, digest, expires_at];
        self.execute(sql, params).await?;
        self.access_changed().await
    }

    /// Stores who gave the user's link for choosing a password.
    pub async fn user_set_link_owner(&mut self, name: &str, owner: Option<AccountId>) -> Result<()> {
        self.execute("UPDATE users SET owner = $2 WHERE name = $1", params![name, owner]).await?;
        Ok(())
    }

    /// Revokes the user's link for choosing a password.
    pub async fn user_end_link(&mut self, name: &str) -> Result<()> {
        let sql = "UPDATE users SET link_digest = NULL, link_expires_at = NULL, owner = NULL WHERE name = $1";
        self.execute(sql, params![name]).await?;
        Ok(())
    }

    /// Makes a user who has just been created a service account.
    pub async fn user_make_service(&mut self, id: i64) -> Result<UserRow> {
        self.one("UPDATE users SET is_service = 1 WHERE id = $1 RETURNING *", params![id], read_user).await
    }

    pub async fn user_delete(&mut self, id: i64) -> Result<()> {
        self.user_keep_name(id).await?;
        self.execute("DELETE FROM users WHERE id = $1", params![id]).await?;
        self.access_changed().await
    }

    /// Stores a new session, and deletes the sessions that have expired.
    pub async fn session_create(&mut self, digest: &str, data: &str, expires_at: DateTime<Utc>) -> Result<()> {
        self.execute("DELETE FROM sessions WHERE expires_at <= $1", params![self.now()]).await?;
        let sql = "INSERT INTO sessions (digest, data, expires_at) VALUES ($1, $2, $3)";
        self.execute(sql, params![digest, data, expires_at]).await?;
        Ok(())
    }

    /// Replaces a session's data. This never prolongs a session, and never brings back one that has been ended.
    pub async fn session_update(&mut self, digest: &str, data: &str) -> Result<()> {
        self.execute("UPDATE sessions SET data = $2 WHERE digest = $1", params![digest, data]).await?;
        self.access_changed().await
    }

    pub async fn session_delete(&mut self, digest: &str) -> Result<()> {
        self.execute("DELETE FROM sessions WHERE digest = $1", params![digest]).await?;
        self.access_changed().await
    }

    /// Ends every session, and revokes every link for choosing a password.
    pub async fn sessions_clear(&mut self) -> Result<()> {
        self.execute("UPDATE users SET link_digest = NULL, link_expires_at = NULL", params![]).await?;
        self.execute("UPDATE users SET refresh_token = NULL", params![]).await?;
        self.execute("DELETE FROM sessions", params![]).await?;
        self.access_changed().await
    }
}

pub(super) fn read_user(row: &Row) -> Result<UserRow> {
    Ok(UserRow {
        id: row.get("id")?,
        name: row.get("name")?,
        rights: row.json("rights")?,
        password_hash: row.get("password_hash")?,
        subject: row.get("subject")?,
        epoch: row.get("epoch")?,
        link: row.get::<Option<_>>("link_digest")?.zip(row.get("link_expires_at")?),
        link_owner: row.get("owner")?,
        is_service: row.get("is_service")?,
        created_at: row.get("created_at")?,
        signed_in_at: row.get("signed_in_at")?,
        is_suspended: row.get("suspended")?,
    })
}
