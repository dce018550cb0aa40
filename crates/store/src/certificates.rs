//! Certificates and the requests for them. `expired` is never stored: it follows from the time.

use chrono::{DateTime, Utc};
use thenward_model::certificate::{Certificate, CertificateState, Claims};
use thenward_model::list::List;

use crate::db::Filter;
use crate::value::{Json, Row};
use crate::{Db, Result, Write};

const COLUMNS: &str =
    "id, name, state, fingerprint, serial, claims, source, requested_at, decided_at, decided_by, expires_at";

pub struct NewCertificate<'a> {
    pub name: &'a str,
    pub fingerprint: &'a str,
    pub key_fingerprint: Option<&'a str>,
    pub claims: &'a Claims,
    pub source: Option<&'a str>,
    pub pem: &'a str,
}

pub struct Signature<'a> {
    pub serial: &'a str,
    pub fingerprint: &'a str,
    pub pem: &'a str,
    pub expires_at: DateTime<Utc>,
}

impl Db {
    /// Newest first.
    pub async fn certificates(
        &mut self,
        state: Option<CertificateState>,
        name: Option<&str>,
        (before, size): (Option<i64>, u32),
    ) -> Result<List<Certificate>> {
        let filter = in_state(state).and("name = ?", name);
        let total = self
            .value(format!("SELECT count(*) AS value FROM certificates {}", filter.sql()), filter.params.clone())
            .await?;
        let (page, params) = filter.and("id < ?", before).page("id DESC", size);
        let items = self.all(format!("SELECT {COLUMNS} FROM certificates {page}"), params, read).await?;
        Ok(List::page(items, size, total, |certificate| certificate.id.to_string()))
    }

    /// The name's newest certificate in `state`, with its PEM.
    pub async fn certificate_named(
        &mut self,
        name: &str,
        state: CertificateState,
    ) -> Result<Option<(Certificate, String)>> {
        let (page, params) = in_state(Some(state)).and("name = ?", Some(name)).page("id DESC", 0);
        let with_pem = |row: &Row| Ok((read(row)?, row.get::<Option<String>>("pem")?.unwrap_or_default()));
        self.optional(format!("SELECT {COLUMNS}, pem FROM certificates {page}"), params, with_pem).await
    }

    pub async fn certificate_by_serial(&mut self, serial: &str) -> Result<Option<Certificate>> {
        self.optional(format!("SELECT {COLUMNS} FROM certificates WHERE serial = $1"), params![serial], read).await
    }

    /// What became of the newest request for this name with this key.
    pub async fn certificate_for_key(&mut self, name: &str, key_fingerprint: &str) -> Result<Option<Certificate>> {
        let sql = format!(
            "SELECT {COLUMNS} FROM certificates WHERE name = $1 AND key_fingerprint = $2 ORDER BY id DESC LIMIT 1"
        );
        self.optional(sql, params![name, key_fingerprint], read).await
    }

    /// Serials, and when each was revoked.
    pub async fn certificates_revoked(&mut self) -> Result<Vec<(String, DateTime<Utc>)>> {
        let sql = "SELECT serial, decided_at FROM certificates WHERE state = 'revoked' ORDER BY id";
        self.all(sql, params![], |row| Ok((row.get("serial")?, row.get("decided_at")?))).await
    }
}

impl Write {
    pub async fn certificate_request(&mut self, new: NewCertificate<'_>) -> Result<i64> {
        let sql =
            "INSERT INTO certificates (name, state, fingerprint, key_fingerprint, claims, source, pem, requested_at)
                   VALUES ($1, 'requested', $2, $3, $4, $5, $6, $7) RETURNING id AS value";
        let params =
            params![new.name, new.fingerprint, new.key_fingerprint, Json(new.claims), new.source, new.pem, self.now()];
        self.value(sql, params).await
    }

    pub async fn certificate_sign(&mut self, id: i64, signature: Signature<'_>, by: &str) -> Result<Certificate> {
        let sql = "UPDATE certificates SET serial = $2, fingerprint = $3, pem = $4, expires_at = $5 WHERE id = $1";
        self.execute(sql, params![id, signature.serial, signature.fingerprint, signature.pem, signature.expires_at])
            .await?;
        self.certificate_decide(id, CertificateState::Signed, by).await
    }

    pub async fn certificate_decide(&mut self, id: i64, state: CertificateState, by: &str) -> Result<Certificate> {
        let sql = format!(
            "UPDATE certificates SET state = $2, decided_by = $3, decided_at = $4, pem = CASE WHEN serial IS NOT NULL THEN pem END
             WHERE id = $1 RETURNING {COLUMNS}"
        );
        let params = params![id, state, by, self.now()];
        self.one(sql, params, read).await
    }
}

fn in_state(state: Option<CertificateState>) -> Filter {
    match state {
        Some(CertificateState::Signed) => {
            Filter::default().and("state = 'signed' AND expires_at > ?", Some(Utc::now()))
        }
        Some(CertificateState::Expired) => {
            Filter::default().and("state = 'signed' AND expires_at <= ?", Some(Utc::now()))
        }
        state => Filter::default().and("state = ?", state),
    }
}

fn read(row: &Row) -> Result<Certificate> {
    let expires_at: Option<DateTime<Utc>> = row.get("expires_at")?;
    let state = match row.get("state")? {
        CertificateState::Signed if expires_at.is_some_and(|at| at <= Utc::now()) => CertificateState::Expired,
        state => state,
    };
    Ok(Certificate {
        id: row.get("id")?,
        name: row.get("name")?,
        state,
        fingerprint: row.get("fingerprint")?,
        serial: row.get("serial")?,
        claims: row.json("claims")?,
        source: row.get("source")?,
        requested_at: row.get("requested_at")?,
        decided_at: row.get("decided_at")?,
        decided_by: row.get("decided_by")?,
        expires_at,
    })
}
