//! What a person decides of waiting requests. A decision holds only for the fingerprint that they saw.

use chrono::TimeDelta;
use thenward_model::ca::certificate::CertificateState::{Rejected, Requested, Signed};
use thenward_model::ca::certificate::{
    Approval, Ca, Certificate, CertificateFilter, Decided, Decision, Seen, same_fingerprint,
};
use thenward_model::ca::policy::Voucher;
use thenward_model::core::list::MAX_LIMIT;
use thenward_model::core::rights::Permission;
use thenward_model::fleet::role::Choice;
use thenward_pki::Request;
use thenward_store::{Db, Write};

use super::circumstances::is_rival;
use super::{event, event_for};
use crate::{Actor, Error, Result, Services};

impl Services {
    pub async fn sign_request(&self, actor: &Actor, name: &str, approval: &Approval) -> Result<Certificate> {
        self.acting_for(actor).sign_for(actor.require(Permission::Sign)?, name, approval, None).await
    }

    /// With a fingerprint, only if that request is still the one waiting.
    pub async fn reject_request(&self, actor: &Actor, name: &str, fingerprint: Option<&str>) -> Result<Certificate> {
        let who = actor.require(Permission::Sign)?;
        let mut write = self.write_for(actor).await?;
        let mut request = waiting(&mut write, name, fingerprint).await?;
        if request.ca == Ca::Site {
            drop(write);
            return self.acting_for(actor).decide_remotely(who, request, Rejected).await;
        }
        request.decide(Rejected, who, write.now());
        write.certificate_save(&mut request, None).await?;
        write.events_append(Some(who), [event(&request)]).await?;
        write.commit().await?;
        Ok(request)
    }

    /// Each on its own, so that one refusal holds up no other. What needs an allowance, or has a server's name, is
    /// not signed among others.
    pub async fn decide_requests(&self, actor: &Actor, decision: Decision, requests: &[Seen]) -> Result<Decided> {
        actor.require(Permission::Sign)?;
        if requests.len() > MAX_LIMIT as usize {
            return Err(Error::Invalid(format!("At most {MAX_LIMIT} requests can be decided at once")));
        }
        let mut decided = Decided::default();
        for Seen { name, fingerprint } in requests {
            let deciding = async {
                if decision == Decision::Reject {
                    return self.reject_request(actor, name, Some(fingerprint)).await;
                }
                let request = waiting(&mut self.store.read(), name, Some(fingerprint)).await?;
                self.refuse_reserved(&request).await?;
                if !request.is_plain() {
                    return Err(Error::Conflict("It has a warning, so approve it by itself".into()));
                }
                self.sign_request(actor, name, &Approval { fingerprint: fingerprint.clone(), ..Approval::default() })
                    .await
            };
            match deciding.await {
                Ok(_) => decided.done += 1,
                Err(error) => {
                    error.log();
                    decided.refused.insert(thenward_model::core::text::shorten(name, 253), error.to_string());
                }
            }
        }
        Ok(decided)
    }

    /// Clears a flood. Its keys may ask again, since an honest machine may share that address.
    pub async fn reject_source(&self, actor: &Actor, address: &str) -> Result<Decided> {
        let who = actor.require(Permission::Sign)?;
        let mut decided = Decided::default();
        let filter = CertificateFilter { source: Some(address.into()), ..CertificateFilter::in_state(Requested) };
        let mut before = None;
        loop {
            let mut write = self.write_for(actor).await?;
            let requests = write.certificates(&filter, (before, 100)).await?.items;
            let Some(last) = requests.last() else { return Ok(decided) };
            before = Some(last.id);
            for mut request in requests {
                request.decide(Rejected, who, write.now());
                request.superseded = true;
                write.certificate_save(&mut request, None).await?;
                write.events_append(Some(who), [event(&request)]).await?;
                decided.done += 1;
            }
            write.commit().await?;
        }
    }

    pub(super) async fn sign_for(
        &self,
        who: &str,
        name: &str,
        approval: &Approval,
        lifetime: Option<TimeDelta>,
    ) -> Result<Certificate> {
        let mut db = self.store.read();
        let record = waiting(&mut db, name, Some(&approval.fingerprint)).await?;
        check_allowances(&record, approval)?;
        if record.ca == Ca::Site {
            return self.decide_remotely(who, record, Signed).await;
        }
        // Outside the lock, since a large key takes milliseconds.
        let request = Request::parse(&self.unseal_request(&db.certificate_content(record.id).await?)?)
            .map_err(Error::internal)?;
        let issued = self.certify(&request, &grant(&record), lifetime)?;

        let mut write = self.store.write().await?;
        let live = write.certificates_live(name).await?;
        if !live.contains(&record) {
            return Err(Error::Conflict(format!("The request for {name} has just been decided")));
        }
        let had_good_token = record.circumstances.voucher.as_ref().is_some_and(|it| it.token.is_some() && it.is_good());
        if had_good_token
            && let Some(spent) = self.voucher(&mut write, None, &request).await?.filter(|it| !it.is_good())
        {
            return withdraw_grant(write, record, spent).await;
        }
        let rivals: Vec<_> = live.into_iter().filter(|other| other.ca == Ca::Own && is_rival(other, &record)).collect();
        if !rivals.is_empty() && !approval.replace {
            let why =
                format!("{name} has a valid certificate for another key. Revoke that, or allow this one to replace it");
            return Err(Error::Conflict(why));
        }
        self.revoke_all(&mut write, rivals, who).await?;
        self.record_signature(write, record, &issued, who, None).await
    }

    pub(super) async fn refuse_reserved(&self, request: &Certificate) -> Result<()> {
        let reserved = self.reserved_name(&mut self.store.read(), request).await?;
        let refusal =
            |name| Error::Conflict(format!("{name} is a server's name. Approve that request by itself, in Thenward"));
        reserved.map(refusal).map_or(Ok(()), Err)
    }
}

/// For a request whose token has gone bad while it waited. The person must see it again without that token's grant.
async fn withdraw_grant(mut write: Write, mut request: Certificate, token: Voucher) -> Result<Certificate> {
    let why = format!("Its {token} {}, and grants it nothing", token.fault.as_deref().unwrap_or_default());
    request.circumstances.voucher = Some(token);
    if let Some(verdict) = &mut request.verdict {
        verdict.grant = Choice::default();
        verdict.warning = Some(why.clone());
    }
    write.certificate_save(&mut request, None).await?;
    write.events_append(None, [event_for(&request, Some(&why))]).await?;
    write.commit().await?;
    Err(Error::Conflict(format!("{why}. Approve it again to sign it without")))
}

/// What its token or rule gave, where it asks for nothing else: the person saw what it asks for.
fn grant(request: &Certificate) -> Choice {
    let given = request.verdict.clone().map(|verdict| verdict.grant).unwrap_or_default();
    let asked = &request.circumstances.asked;
    Choice {
        role: given.role.filter(|_| asked.role.is_none()),
        environment: given.environment.filter(|_| asked.environment.is_none()),
    }
}

fn check_allowances(Certificate { claims, .. }: &Certificate, approval: &Approval) -> Result<()> {
    let refusal = if let Some(objection) = &claims.objection {
        format!("This request can never be signed. {objection}")
    } else if !claims.alt_names.is_empty() && !approval.allow_alt_names {
        format!("This request also asks for {}. Allow its alternative names to sign it", claims.alt_names.join(", "))
    } else if !claims.authorization.is_empty() && !approval.allow_authorization {
        let names: Vec<_> = claims.authorization.keys().map(String::as_str).collect();
        format!("This request asks for {}. Allow its authorization extensions to sign it", names.join(", "))
    } else {
        return Ok(());
    };
    Err(Error::Conflict(refusal))
}

async fn waiting(db: &mut Db, name: &str, fingerprint: Option<&str>) -> Result<Certificate> {
    let requests: Vec<_> = db.certificates_live(name).await?.into_iter().filter(|it| it.state == Requested).collect();
    if requests.is_empty() {
        return Err(match db.certificates(&CertificateFilter::named(name), (None, 1)).await?.items.first() {
            Some(newest) => {
                Error::Conflict(format!("No request is waiting for {name}: it is already {}", newest.state))
            }
            None => Error::no_such("request for", name),
        });
    }
    let seen = requests.into_iter().find(|it| fingerprint.is_none_or(|seen| same_fingerprint(seen, &it.fingerprint)));
    seen.ok_or_else(|| Error::Conflict(format!("The request that is waiting for {name} has another fingerprint")))
}
