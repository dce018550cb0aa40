//! Enrolment tokens, of which only digests are kept, and image certificates.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use thenward_model::access::account::AccountId;
use thenward_model::ca::enrolment::{EnrolmentToken, Image, TokenRequest, TokenState};
use thenward_model::core::list::List;

use crate::access::owners::select_with_owner;
use crate::database::db::Filter;
use crate::database::value::Row;
use crate::{Db, Result, Write};

impl Db {
    /// One page of the enrolment tokens, newest first.
    pub async fn enrolment_tokens(&mut self, (before, size): (Option<i64>, u32)) -> Result<List<EnrolmentToken>> {
        let total = self.value("SELECT count(*) AS value FROM enrolment_tokens", params![]).await?;
        let (page, params) = Filter::default().and("id < ?", before).page("id DESC", size);
        let items = self.all(select_tokens(&page), params, read_token).await?;
        Ok(List::page(items, size, total, |token| token.id.to_string()))
    }

    pub async fn enrolment_token(&mut self, digest: &str) -> Result<Option<EnrolmentToken>> {
        self.optional(select_tokens("WHERE digest = $1"), params![digest], read_token).await
    }

    pub async fn enrolment_token_with_id(&mut self, id: i64) -> Result<Option<EnrolmentToken>> {
        self.optional(select_tokens("WHERE id = $1"), params![id], read_token).await
    }

    /// The enrolment tokens that are not revoked, used up or expired, oldest first.
    pub async fn enrolment_tokens_usable(&mut self) -> Result<Vec<EnrolmentToken>> {
        let sql = select_tokens("WHERE revoked = 0 AND used < uses AND expires_at > $1 ORDER BY id");
        self.all(sql, params![self.now()], read_token).await
    }

    /// The name of whoever created an enrolment token.
    pub async fn enrolment_token_creator(&mut self, id: i64) -> Result<String> {
        self.value("SELECT created_by AS value FROM enrolment_tokens WHERE id = $1", params![id]).await
    }

    /// The definition of an image certificate, by the name in the certificate.
    pub async fn image(&mut self, name: &str) -> Result<Option<Image>> {
        let sql = "SELECT definition FROM images WHERE name = $1";
        self.optional(sql, params![name], |row| row.json("definition")).await
    }

    pub async fn images(&mut self) -> Result<BTreeMap<String, Image>> {
        let images = self.all("SELECT * FROM images", params![], |row| Ok((row.get("name")?, row.json("definition")?)));
        Ok(images.await?.into_iter().collect())
    }

    /// How many certificates were obtained with an image certificate, and when the last of them was requested.
    pub async fn image_enrolments(&mut self, name: &str) -> Result<(u64, Option<DateTime<Utc>>)> {
        let sql = "SELECT count(*) AS total, max(requested_at) AS latest FROM certificates WHERE image = $1";
        self.one(sql, params![name], |row| Ok((row.get("total")?, row.get("latest")?))).await
    }
}

impl Write {
    pub async fn enrolment_token_create(
        &mut self,
        digest: &str,
        request: &TokenRequest,
        (uses, expires_at): (u32, DateTime<Utc>),
        (created_by, owner): (&str, Option<AccountId>),
    ) -> Result<EnrolmentToken> {
        let sql = "INSERT INTO enrolment_tokens
                   (digest, role, environment, names, uses, used, revoked, expires_at, created_by, created_at, owner)
                   VALUES ($1, $2, $3, $4, $5, 0, 0, $6, $7, $8, $9)";
        let TokenRequest { role, environment, names, .. } = request;
        let params = params![digest, role, environment, names, uses, expires_at, created_by, self.now(), owner];
        self.execute(sql, params).await?;
        self.one(select_tokens("WHERE digest = $1"), params![digest], read_token).await
    }

    pub async fn enrolment_token_set_owner(&mut self, id: i64, owner: AccountId) -> Result<()> {
        self.execute("UPDATE enrolment_tokens SET owner = $2 WHERE id = $1", params![id, owner]).await?;
        Ok(())
    }

    /// Counts one use of an enrolment token.
    pub async fn enrolment_token_spend(&mut self, id: i64) -> Result<()> {
        self.execute("UPDATE enrolment_tokens SET used = used + 1 WHERE id = $1", params![id]).await?;
        Ok(())
    }

    pub async fn enrolment_token_revoke(&mut self, id: i64) -> Result<Option<EnrolmentToken>> {
        self.execute("UPDATE enrolment_tokens SET revoked = 1 WHERE id = $1", params![id]).await?;
        self.enrolment_token_with_id(id).await
    }

    /// Stores an image certificate's definition, or deletes it with `None`. Returns whether a row was affected.
    pub async fn image_put(&mut self, name: &str, image: Option<&Image>) -> Result<bool> {
        self.definition_put("images", name, image).await
    }
}

fn select_tokens(clauses: &str) -> String {
    select_with_owner("enrolment_tokens", clauses)
}

fn read_token(row: &Row) -> Result<EnrolmentToken> {
    let uses = row.get("uses")?;
    let used = row.get("used")?;
    let expires_at = row.get("expires_at")?;
    let state = match row.get("revoked")? {
        true => TokenState::Revoked,
        false if used >= uses => TokenState::UsedUp,
        false if expires_at <= row.read_at => TokenState::Expired,
        false if row.get("suspended")? => TokenState::Suspended,
        false => TokenState::Active,
    };
    Ok(EnrolmentToken {
        id: row.get("id")?,
        state,
        role: row.get("role")?,
        environment: row.get("environment")?,
        names: row.get("names")?,
        uses,
        used,
        expires_at,
        owner: row.get("owner_name")?,
        owner_id: row.get("owner")?,
        created_by: row.get("created_by")?,
        created_at: row.get("created_at")?,
    })
}
