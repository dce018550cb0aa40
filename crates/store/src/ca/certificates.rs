//! Certificates and the requests for them. The state `expired` is never stored, but derived from the time of a read.

use chrono::{DateTime, Utc};
use thenward_model::ca::certificate::{
    Ca, Certificate, CertificateFilter, CertificateState, PRESENTED, RequestSource, canonical_serial,
};
use thenward_model::core::list::List;

use crate::database::db::Filter;
use crate::database::value::{Bind, Json, Row};
use crate::{Db, Result, Write};

/// Every column except `id`, `digests` and `content`, in the order in which `certificate_save` binds them.
const COLUMNS: &str = "ca, name, state, superseded, fingerprint, key_fingerprint, serial, claims, source, \
    circumstances, image, verdict, requested_at, decided_at, decided_by, valid_from, expires_at";

/// The SHA-1, SHA-256 and SHA-512 digests of a certificate or a request.
///
/// They are `None` for a certificate that is known only from a CA's inventory or API.
pub type Digests = Option<[String; 3]>;

/// A certificate in PEM form, or an encrypted request.
pub struct CertificateContent {
    pub bytes: Vec<u8>,
    pub digests: Digests,
}

impl Db {
    /// One page of the certificates and requests that match a filter, newest first.
    pub async fn certificates(
        &mut self,
        CertificateFilter { state, name, search, source }: &CertificateFilter,
        (before, size): (Option<i64>, u32),
    ) -> Result<List<Certificate>> {
        let mut filter = in_state(*state, self.now()).and("name = ?", name.as_ref()).and("source = ?", source.as_ref());
        if let Some(search) = search.as_deref().map(str::trim) {
            let part = filter.bind(search.to_lowercase().param());
            let serial = filter.bind(canonical_serial(search).param());
            // Removing a text changes a name only if the name contains it. This test works on both databases.
            filter = filter.and_sql(format!("(replace(name, {part}, '') <> name OR serial = {serial})"));
        }
        let total = self.count_rows("certificates", &filter).await?;
        let (page, params) = filter.and("id < ?", before).page("id DESC", size);
        let items =
            self.all(format!("SELECT id, {COLUMNS} FROM certificates {page}"), params, read_certificate).await?;
        Ok(List::page(items, size, total, |certificate| certificate.id.to_string()))
    }

    /// The newest certificate or request in `state` that our own CA has for the name, unless it is superseded.
    pub async fn certificate_named(&mut self, name: &str, state: CertificateState) -> Result<Option<Certificate>> {
        let filter = in_state(Some(state), self.now()).and("name = ? AND ca = 'own' AND superseded = 0", Some(name));
        self.newest_certificate(filter).await
    }

    /// The name's waiting requests and valid certificates at any CA, newest first.
    ///
    /// A certificate that an agent has only presented is left out, since its CA may have replaced it unseen.
    pub async fn certificates_live(&mut self, name: &str) -> Result<Vec<Certificate>> {
        let sql = format!(
            "SELECT id, {COLUMNS} FROM certificates WHERE name = $1 AND state IN ('requested', 'signed')
             AND (expires_at IS NULL OR expires_at > $2) AND coalesce(decided_by, '') <> $3 ORDER BY id DESC"
        );
        self.all(sql, params![name, self.now(), PRESENTED], read_certificate).await
    }

    /// The last certificate that any CA signed for the name, even if it has been revoked or has expired.
    ///
    /// A certificate that an agent has only presented is left out, as in [`Self::certificates_live`].
    pub async fn certificate_last_issued(&mut self, name: &str) -> Result<Option<Certificate>> {
        let issued = Filter::default().and("name = ? AND state IN ('signed', 'revoked')", Some(name));
        self.newest_certificate(issued.and("coalesce(decided_by, '') <> ?", Some(PRESENTED))).await
    }

    /// The certificates that the site's CA has signed, for one name or for all, including superseded ones.
    pub async fn certificates_of_site(&mut self, name: Option<&str>) -> Result<Vec<Certificate>> {
        let filter = Filter::default().and("ca = ? AND state IN ('signed', 'revoked')", Some(Ca::Site));
        let filter = filter.and("name = ?", name);
        let sql = format!("SELECT id, {COLUMNS} FROM certificates {} ORDER BY id", filter.sql());
        self.all(sql, filter.params, read_certificate).await
    }

    /// The certificate that our own CA issued with this serial number.
    pub async fn certificate_by_serial(&mut self, serial: &str) -> Result<Option<Certificate>> {
        self.newest_certificate(Filter::default().and("serial = ? AND ca = 'own'", Some(serial))).await
    }

    /// The newest request to our own CA for this name with this key, or the certificate that it became.
    pub async fn certificate_for_key(&mut self, name: &str, key_fingerprint: &str) -> Result<Option<Certificate>> {
        let named = Filter::default().and("name = ? AND ca = 'own'", Some(name));
        self.newest_certificate(named.and("key_fingerprint = ?", Some(key_fingerprint))).await
    }

    /// The bytes of a [`CertificateContent`]. They are empty if none are stored.
    pub async fn certificate_content(&mut self, id: i64) -> Result<Vec<u8>> {
        let sql = "SELECT content FROM certificates WHERE id = $1";
        let content = self.optional(sql, params![id], |row| row.get::<Option<Vec<u8>>>("content")).await?;
        Ok(content.flatten().unwrap_or_default())
    }

    /// The entries that Puppet's CA would list, oldest first: all that are neither superseded nor rejected.
    pub async fn certificates_current(&mut self, ca: Ca, name: Option<&str>) -> Result<Vec<(Certificate, Digests)>> {
        let filter = Filter::default().and("ca = ? AND superseded = 0 AND state <> 'rejected'", Some(ca));
        let filter = filter.and("name = ?", name);
        let sql = format!("SELECT id, {COLUMNS}, digests FROM certificates {} ORDER BY id", filter.sql());
        self.all(sql, filter.params, |row| Ok((read_certificate(row)?, row.optional_json("digests")?))).await
    }

    /// Each name's current certificate at each CA, including expired ones but not revoked ones.
    ///
    /// With `before`, only the certificates that expire before that time are returned.
    pub async fn certificates_expiring(&mut self, before: Option<DateTime<Utc>>) -> Result<Vec<Certificate>> {
        let filter =
            Filter::default().and_sql("state = 'signed' AND superseded = 0".into()).and("expires_at < ?", before);
        self.all(format!("SELECT id, {COLUMNS} FROM certificates {}", filter.sql()), filter.params, read_certificate)
            .await
    }

    /// The serials that our own CA has revoked, each with the time, apart from those that had expired by `since`.
    pub async fn certificates_revoked(&mut self, since: DateTime<Utc>) -> Result<Vec<(String, DateTime<Utc>)>> {
        let sql = "SELECT serial, decided_at FROM certificates
                   WHERE state = 'revoked' AND ca = 'own' AND serial IS NOT NULL
                   AND (expires_at IS NULL OR expires_at > $1) ORDER BY id";
        self.all(sql, params![since], |row| Ok((row.get("serial")?, row.get("decided_at")?))).await
    }

    /// How many requests are waiting in all, and how many of them came from the address `source`.
    pub async fn requests_count(&mut self, source: Option<&str>) -> Result<(u64, u64)> {
        let sql = "SELECT count(*) AS total, count(*) FILTER (WHERE source = $1) AS own
                   FROM certificates WHERE state = 'requested'";
        self.one(sql, params![source], |row| Ok((row.get("total")?, row.get("own")?))).await
    }

    /// Up to `limit` waiting requests, newest first, chosen so that no address crowds out another.
    ///
    /// Each address's oldest request is chosen first, then each one's second oldest, and so on.
    pub async fn requests_fair_share(&mut self, limit: u32) -> Result<Vec<Certificate>> {
        let sql = format!(
            "SELECT id, {COLUMNS} FROM certificates WHERE id IN (SELECT id FROM certificates WHERE state = 'requested'
             ORDER BY row_number() OVER (PARTITION BY source ORDER BY id), id LIMIT $1) ORDER BY id DESC"
        );
        self.all(sql, params![limit], read_certificate).await
    }

    /// The addresses with the most requests waiting.
    pub async fn request_sources(&mut self, limit: u32) -> Result<Vec<RequestSource>> {
        let sql =
            "SELECT source, count(*) AS waiting FROM certificates WHERE state = 'requested' AND source IS NOT NULL
                   GROUP BY source ORDER BY waiting DESC, min(id) LIMIT $1";
        let read = |row: &Row| Ok(RequestSource { address: row.get("source")?, waiting: row.get("waiting")? });
        self.all(sql, params![limit], read).await
    }

    /// The last requests that the signing policy judged, newest first.
    pub async fn requests_judged(&mut self, limit: u32) -> Result<Vec<Certificate>> {
        let sql = format!("SELECT id, {COLUMNS} FROM certificates WHERE verdict IS NOT NULL ORDER BY id DESC LIMIT $1");
        self.all(sql, params![limit], read_certificate).await
    }

    async fn newest_certificate(&mut self, filter: Filter) -> Result<Option<Certificate>> {
        let (page, params) = filter.page("id DESC", 0);
        self.optional(format!("SELECT id, {COLUMNS} FROM certificates {page}"), params, read_certificate).await
    }
}

impl Write {
    /// Inserts a certificate whose id is 0 and sets that id, or else updates it.
    ///
    /// With no `content`, the stored content is kept. A rejected request's content is erased.
    pub async fn certificate_save(
        &mut self,
        certificate: &mut Certificate,
        content: Option<CertificateContent>,
    ) -> Result<()> {
        let (bytes, digests) = content.map(|content| (content.bytes, content.digests)).unzip();
        let state = match certificate.state {
            CertificateState::Expired => CertificateState::Signed,
            state => state,
        };
        // An image is credited only with the certificates that were issued on its good voucher.
        let voucher = certificate.circumstances.voucher.as_ref();
        let voucher = voucher.filter(|voucher| voucher.is_good() && certificate.serial.is_some());
        let mut params = params![
            certificate.ca,
            certificate.name,
            state,
            certificate.superseded,
            certificate.fingerprint,
            certificate.key_fingerprint,
            certificate.serial,
            Json(&certificate.claims),
            certificate.source,
            Json(&certificate.circumstances),
            voucher.and_then(|voucher| voucher.image.as_ref()),
            certificate.verdict.as_ref().map(Json),
            certificate.requested_at,
            certificate.decided_at,
            certificate.decided_by,
            certificate.valid_from,
            certificate.expires_at,
            digests.flatten().map(Json),
            if state == CertificateState::Rejected { Some(Vec::new()) } else { bytes },
        ];
        let values = (1..=17).map(|position| format!("${position}")).collect::<Vec<_>>().join(", ");
        let sql = match certificate.id {
            0 => format!("INSERT INTO certificates ({COLUMNS}, digests, content) VALUES ({values}, $18, $19)"),
            id => {
                params.extend(params![id]);
                format!(
                    "UPDATE certificates SET ({COLUMNS}, digests, content) =
                     ({values}, coalesce($18, digests), coalesce($19, content)) WHERE id = $20"
                )
            }
        };
        certificate.id = self.value(format!("{sql} RETURNING id AS value"), params).await?;
        Ok(())
    }

    /// Marks a certificate as revoked now, and leaves the rest of its record as it is.
    pub async fn certificate_mark_revoked(&mut self, id: i64) -> Result<()> {
        let now = self.now();
        let sql = "UPDATE certificates SET state = 'revoked', decided_at = $1 WHERE id = $2";
        self.execute(sql, params![now, id]).await?;
        Ok(())
    }

    /// Marks the name's certificates at our own CA as superseded, before its next one is stored.
    pub async fn certificates_supersede(&mut self, name: &str) -> Result<()> {
        let sql = "UPDATE certificates SET superseded = 1
                   WHERE name = $1 AND ca = 'own' AND state IN ('signed', 'revoked') AND superseded = 0";
        self.execute(sql, params![name]).await?;
        Ok(())
    }

    /// Prepares for importing another CA's certificates.
    ///
    /// Our own CA's certificates stay as history, without their serials. The site CA's are deleted.
    pub async fn certificates_retire(&mut self) -> Result<()> {
        self.execute("DELETE FROM certificates WHERE ca = 'site'", params![]).await?;
        let sql = "UPDATE certificates SET serial = NULL, superseded = 1 WHERE serial IS NOT NULL";
        self.execute(sql, params![]).await?;
        Ok(())
    }

    /// Deletes all but the newest `kept` rejected requests. They must be bounded, because anyone can cause them.
    pub async fn requests_forget(&mut self, kept: u32) -> Result<()> {
        let sql = "DELETE FROM certificates WHERE state = 'rejected' AND id <=
                   (SELECT id FROM certificates WHERE state = 'rejected' ORDER BY id DESC LIMIT 1 OFFSET $1)";
        self.execute(sql, params![kept]).await?;
        Ok(())
    }
}

/// A filter for certificates in `state`, which tells signed ones from expired ones by `now`.
fn in_state(state: Option<CertificateState>, now: DateTime<Utc>) -> Filter {
    let all = Filter::default();
    let now = Some(now);
    match state {
        Some(CertificateState::Signed) => all.and("state = 'signed' AND (expires_at IS NULL OR expires_at > ?)", now),
        Some(CertificateState::Expired) => all.and("state = 'signed' AND expires_at <= ?", now),
        state => all.and("state = ?", state),
    }
}

fn read_certificate(row: &Row) -> Result<Certificate> {
    let expires_at: Option<DateTime<Utc>> = row.get("expires_at")?;
    let state = match row.get("state")? {
        CertificateState::Signed if expires_at.is_some_and(|at| at <= row.read_at) => CertificateState::Expired,
        state => state,
    };
    Ok(Certificate {
        id: row.get("id")?,
        name: row.get("name")?,
        state,
        ca: row.get("ca")?,
        fingerprint: row.get("fingerprint")?,
        key_fingerprint: row.get("key_fingerprint")?,
        serial: row.get("serial")?,
        superseded: row.get("superseded")?,
        claims: row.json("claims")?,
        source: row.get("source")?,
        circumstances: row.json("circumstances")?,
        verdict: row.optional_json("verdict")?,
        requested_at: row.get("requested_at")?,
        decided_at: row.get("decided_at")?,
        decided_by: row.get("decided_by")?,
        valid_from: row.get("valid_from")?,
        expires_at,
    })
}
