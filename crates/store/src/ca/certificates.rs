//! Certificates and the requests for them. `expired` is never stored: it follows from the time.

use chrono::{DateTime, Utc};
use thenward_model::ca::certificate::{
    Ca, Certificate, CertificateFilter, CertificateState, RequestSource, serial_spelling,
};
use thenward_model::core::list::List;

use crate::database::db::Filter;
use crate::database::value::{Json, Row};
use crate::{Db, Result, Write};

/// All but `id`, `digests` and `content`, in the order that `certificate_save` gives them.
const COLUMNS: &str = "ca, name, state, superseded, fingerprint, key_fingerprint, serial, claims, source, \
    circumstances, image, verdict, requested_at, decided_at, decided_by, valid_from, expires_at";

/// SHA-1, SHA-256 and SHA-512. None where only a CA's inventory or API told of a certificate.
pub type Digests = Option<[String; 3]>;

/// A certificate in PEM form, or an encrypted request.
pub struct CertificateContent {
    pub bytes: Vec<u8>,
    pub digests: Digests,
}

impl Db {
    /// Newest first.
    pub async fn certificates(
        &mut self,
        CertificateFilter { state, name, search, source }: &CertificateFilter,
        (before, size): (Option<i64>, u32),
    ) -> Result<List<Certificate>> {
        let mut filter = in_state(*state, self.now()).and("name = ?", name.as_ref()).and("source = ?", source.as_ref());
        if let Some(search) = search.as_deref().map(str::trim) {
            let [part, serial] =
                [search.to_lowercase(), serial_spelling(search)].map(|text| filter.bind(params![text].remove(0)));
            filter = filter.also(format!("(replace(name, {part}, '') <> name OR serial = {serial})"));
        }
        let total = self
            .value(format!("SELECT count(*) AS value FROM certificates {}", filter.sql()), filter.params.clone())
            .await?;
        let (page, params) = filter.and("id < ?", before).page("id DESC", size);
        let items = self.all(format!("SELECT id, {COLUMNS} FROM certificates {page}"), params, read).await?;
        Ok(List::page(items, size, total, |certificate| certificate.id.to_string()))
    }

    /// What our CA now has for the name in `state`.
    pub async fn certificate_named(&mut self, name: &str, state: CertificateState) -> Result<Option<Certificate>> {
        self.newest(in_state(Some(state), self.now()).and("name = ? AND ca = 'own' AND superseded = 0", Some(name)))
            .await
    }

    /// The name's waiting requests and valid certificates at any CA, newest first.
    pub async fn certificates_live(&mut self, name: &str) -> Result<Vec<Certificate>> {
        let sql = format!(
            "SELECT id, {COLUMNS} FROM certificates WHERE name = $1 AND state IN ('requested', 'signed')
             AND (expires_at IS NULL OR expires_at > $2) ORDER BY id DESC"
        );
        self.all(sql, params![name, self.now()], read).await
    }

    /// The last that any CA signed for the name, whatever has become of it.
    pub async fn certificate_last_issued(&mut self, name: &str) -> Result<Option<Certificate>> {
        self.newest(Filter::default().and("name = ? AND state IN ('signed', 'revoked')", Some(name))).await
    }

    pub async fn certificate_by_serial(&mut self, serial: &str) -> Result<Option<Certificate>> {
        self.newest(Filter::default().and("serial = ? AND ca = 'own'", Some(serial))).await
    }

    /// What became of the newest request for this name with this key.
    pub async fn certificate_for_key(&mut self, name: &str, key_fingerprint: &str) -> Result<Option<Certificate>> {
        let named = Filter::default().and("name = ? AND ca = 'own'", Some(name));
        self.newest(named.and("key_fingerprint = ?", Some(key_fingerprint))).await
    }

    pub async fn certificate_content(&mut self, id: i64) -> Result<Vec<u8>> {
        let sql = "SELECT content FROM certificates WHERE id = $1";
        Ok(self.optional(sql, params![id], |row| row.get::<Option<_>>("content")).await?.flatten().unwrap_or_default())
    }

    /// What Puppet's CA would list, oldest first.
    pub async fn certificates_current(&mut self, ca: Ca, name: Option<&str>) -> Result<Vec<(Certificate, Digests)>> {
        let filter = Filter::default().and("ca = ? AND superseded = 0 AND state <> 'rejected'", Some(ca));
        let filter = filter.and("name = ?", name);
        let sql = format!("SELECT id, {COLUMNS}, digests FROM certificates {} ORDER BY id", filter.sql());
        self.all(sql, filter.params, |row| Ok((read(row)?, row.optional_json("digests")?))).await
    }

    /// Each name's present certificate at each CA, expired or not, unless it is revoked.
    pub async fn certificates_expiring(&mut self, before: Option<DateTime<Utc>>) -> Result<Vec<Certificate>> {
        let filter = Filter::default().also("state = 'signed' AND superseded = 0".into()).and("expires_at < ?", before);
        self.all(format!("SELECT id, {COLUMNS} FROM certificates {}", filter.sql()), filter.params, read).await
    }

    /// The serials that our CA has revoked and when, without those that had expired by `since`.
    pub async fn certificates_revoked(&mut self, since: DateTime<Utc>) -> Result<Vec<(String, DateTime<Utc>)>> {
        let sql =
            "SELECT serial, decided_at FROM certificates WHERE state = 'revoked' AND ca = 'own' AND serial IS NOT NULL
                   AND (expires_at IS NULL OR expires_at > $1) ORDER BY id";
        self.all(sql, params![since], |row| Ok((row.get("serial")?, row.get("decided_at")?))).await
    }

    /// How many are waiting in all, and from `source`.
    pub async fn requests_count(&mut self, source: Option<&str>) -> Result<(u64, u64)> {
        let sql = "SELECT count(*) AS total, count(*) FILTER (WHERE source = $1) AS own
                   FROM certificates WHERE state = 'requested'";
        self.one(sql, params![source], |row| Ok((row.get("total")?, row.get("own")?))).await
    }

    /// Each address's oldest request, then each one's second, and so on, so that no address crowds out another.
    pub async fn requests_in_turn(&mut self, limit: u32) -> Result<Vec<Certificate>> {
        let sql = format!(
            "SELECT id, {COLUMNS} FROM certificates WHERE id IN (SELECT id FROM certificates WHERE state = 'requested'
             ORDER BY row_number() OVER (PARTITION BY source ORDER BY id), id LIMIT $1) ORDER BY id DESC"
        );
        self.all(sql, params![limit], read).await
    }

    /// The addresses with the most requests waiting.
    pub async fn request_sources(&mut self, limit: u32) -> Result<Vec<RequestSource>> {
        let sql =
            "SELECT source, count(*) AS waiting FROM certificates WHERE state = 'requested' AND source IS NOT NULL
                   GROUP BY source ORDER BY waiting DESC, min(id) LIMIT $1";
        let read = |row: &Row| Ok(RequestSource { address: row.get("source")?, waiting: row.get("waiting")? });
        self.all(sql, params![limit], read).await
    }

    /// The last requests that the policy judged, newest first.
    pub async fn requests_judged(&mut self, limit: u32) -> Result<Vec<Certificate>> {
        let sql = format!("SELECT id, {COLUMNS} FROM certificates WHERE verdict IS NOT NULL ORDER BY id DESC LIMIT $1");
        self.all(sql, params![limit], read).await
    }

    async fn newest(&mut self, filter: Filter) -> Result<Option<Certificate>> {
        let (page, params) = filter.page("id DESC", 0);
        self.optional(format!("SELECT id, {COLUMNS} FROM certificates {page}"), params, read).await
    }
}

impl Write {
    /// Gives one that is new its id. With no `content`, what is stored stays.
    pub async fn certificate_save(&mut self, it: &mut Certificate, content: Option<CertificateContent>) -> Result<()> {
        let (bytes, digests) = content.map(|content| (content.bytes, content.digests)).unzip();
        let state = if it.state == CertificateState::Expired { CertificateState::Signed } else { it.state };
        let image = it.circumstances.voucher.as_ref().filter(|voucher| voucher.is_good() && it.serial.is_some());
        let mut params = params![
            it.ca,
            it.name,
            state,
            it.superseded,
            it.fingerprint,
            it.key_fingerprint,
            it.serial,
            Json(&it.claims),
            it.source,
            Json(&it.circumstances),
            image.and_then(|voucher| voucher.image.as_ref()),
            it.verdict.as_ref().map(Json),
            it.requested_at,
            it.decided_at,
            it.decided_by,
            it.valid_from,
            it.expires_at,
            digests.flatten().map(Json),
            if state == CertificateState::Rejected { Some(Vec::new()) } else { bytes },
        ];
        let values = (1..=17).map(|position| format!("${position}")).collect::<Vec<_>>().join(", ");
        let sql = match it.id {
            0 => format!("INSERT INTO certificates ({COLUMNS}, digests, content) VALUES ({values}, $18, $19)"),
            id => {
                params.extend(params![id]);
                format!(
                    "UPDATE certificates SET ({COLUMNS}, digests, content) =
                     ({values}, coalesce($18, digests), coalesce($19, content)) WHERE id = $20"
                )
            }
        };
        it.id = self.value(format!("{sql} RETURNING id AS value"), params).await?;
        Ok(())
    }

    /// Makes way for the name's next certificate at our CA.
    pub async fn certificates_supersede(&mut self, name: &str) -> Result<()> {
        let sql = "UPDATE certificates SET superseded = 1
                   WHERE name = $1 AND ca = 'own' AND state IN ('signed', 'revoked') AND superseded = 0";
        self.execute(sql, params![name]).await.map(drop)
    }

    /// Clears the way for another CA's certificates. Ours stay as history, without serials, and the site's go.
    pub async fn certificates_retire(&mut self) -> Result<()> {
        self.execute("DELETE FROM certificates WHERE ca = 'site'", params![]).await?;
        self.execute("UPDATE certificates SET serial = NULL, superseded = 1 WHERE serial IS NOT NULL", params![])
            .await
            .map(drop)
    }

    /// Keeps the newest `kept` of the rejected requests, which anyone can cause.
    pub async fn requests_forget(&mut self, kept: u32) -> Result<()> {
        let sql = "DELETE FROM certificates WHERE state = 'rejected' AND id <=
                   (SELECT id FROM certificates WHERE state = 'rejected' ORDER BY id DESC LIMIT 1 OFFSET $1)";
        self.execute(sql, params![kept]).await.map(drop)
    }
}

fn in_state(state: Option<CertificateState>, now: DateTime<Utc>) -> Filter {
    let all = Filter::default();
    let now = Some(now);
    match state {
        Some(CertificateState::Signed) => all.and("state = 'signed' AND (expires_at IS NULL OR expires_at > ?)", now),
        Some(CertificateState::Expired) => all.and("state = 'signed' AND expires_at <= ?", now),
        state => all.and("state = ?", state),
    }
}

fn read(row: &Row) -> Result<Certificate> {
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
