//! Certificates that are baked into a machine image, and so held by many machines.

use std::collections::BTreeMap;

use thenward_model::ca::certificate::{Ca, Certificate};
use thenward_model::ca::enrolment::{Image, ImageStatus, ImageUse};
use thenward_model::core::event::{NewEvent, Subject};
use thenward_model::core::rights::Permission;
use thenward_model::core::text::shorten;
use thenward_model::fleet::node::Tool;
use thenward_pki::Peer;
use thenward_pki::policy::name_matches;
use thenward_store::Db;

use super::requests::check_name;
use super::tokens::check_scope;
use crate::{Actor, Error, Result, Services, peers};

const MAX_IMAGES: usize = 500;
const NODES_SHOWN: usize = 10;

impl Services {
    /// By name, with those that nodes share and nobody has declared.
    pub async fn images(&self, actor: &Actor) -> Result<Vec<ImageStatus>> {
        actor.require(Permission::Read)?;
        let mut db = self.store.read();
        let declared = db.images().await?.into_iter();
        let mut found: BTreeMap<_, _> = declared
            .map(|(name, image)| (name, ImageStatus { definition: Some(image), ..Default::default() }))
            .collect();
        for row in self.fleet(&[]).await?.active() {
            if let Some(image) = &row.record.image {
                found.entry(image.clone()).or_default().sharing.sample(NODES_SHOWN, || row.node.name.clone());
            }
        }
        let mut images = Vec::new();
        for (name, status) in found.into_iter().take(2 * MAX_IMAGES) {
            let (enrolled, last_enrolled_at) = db.image_enrolments(&name).await?;
            let certificate = db.certificate_last_issued(&name).await?;
            images.push(ImageStatus { name, certificate, enrolled, last_enrolled_at, ..status });
        }
        Ok(images)
    }

    /// With no `image`, the certificate is an ordinary one again.
    pub async fn put_image(&self, actor: &Actor, name: &str, image: Option<&Image>) -> Result<()> {
        let who = actor.require(Permission::Administer)?;
        let mut write = self.write_for(actor).await?;
        if let Some(image) = image {
            check_name(name)?;
            check_scope(&image.grant(), image.names.as_deref())?;
            if self.is_server_name(name) {
                return Err(Error::Conflict(format!("{name} is a server's name")));
            }
            let declared = write.images().await?;
            if declared.len() >= MAX_IMAGES && !declared.contains_key(name) {
                return Err(Error::Conflict(format!("There may be at most {MAX_IMAGES} image certificates")));
            }
        }
        let before = write.images().await?.remove(name);
        if !write.image_put(name, image).await? {
            return Err(Error::no_such("image certificate", name));
        }
        let (what, message) = match image.map(|image| image.usage) {
            Some(ImageUse::Enrol) => ("declared", format!("The image certificate {name} only enrols nodes")),
            Some(ImageUse::Shared) => ("declared", format!("Nodes may share the image certificate {name}")),
            None => ("removed", format!("{name} is no longer an image certificate")),
        };
        write
            .events_append(Some(who), [NewEvent::of(Subject::Image, what, message).changing(name, before, image)])
            .await?;
        write.commit().await?;
        self.review_agents(&[name.to_owned()]).await
    }

    /// Tells an agent whether to work under its image certificate, or to enrol with it.
    pub async fn image_use(&self, peer: Option<&Peer>) -> Result<ImageUse> {
        let peer = peers::required(peer)?;
        let mut db = self.store.read();
        self.check_certificate(&mut db, peer).await?;
        let undeclared = || Error::Forbidden(format!("{} has not been declared an image certificate", peer.name));
        Ok(db.image(&peer.name).await?.ok_or_else(undeclared)?.usage)
    }

    /// Whether some shared certificate may stand for that name.
    pub(crate) async fn may_be_shared(&self, db: &mut Db, node: &str) -> Result<bool> {
        let is_for_it = |image: &Image| image.names.as_ref().is_none_or(|names| name_matches(names, node));
        Ok(db.images().await?.values().any(|image| image.usage == ImageUse::Shared && is_for_it(image)))
    }

    /// Refuses the facts of a compile that `holder`'s certificate asked for, unless that may stand for `node`.
    pub(crate) async fn check_compile(&self, holder: &str, node: &str) -> Result<()> {
        let mut db = self.store.read();
        let image = db.image(holder).await?;
        if image.is_none() && holder.eq_ignore_ascii_case(node) {
            return Ok(());
        }
        let checked = self.check_not_revoked(&mut db, holder).await;
        match checked.and(self.check_sharing(&mut db, holder, image.as_ref(), node).await) {
            // The sender is the compiler, which is allowed to send. It is what it sent that is wrong.
            Err(Error::Forbidden(why)) => Err(Error::Invalid(why)),
            checked => checked,
        }
    }

    pub(crate) async fn check_sharing(
        &self,
        db: &mut Db,
        holder: &str,
        image: Option<&Image>,
        node: &str,
    ) -> Result<()> {
        let refuse = |why: &str| {
            Err(Error::Forbidden(format!("The certificate {holder} may not stand for {}: {why}", shorten(node, 253))))
        };
        match image {
            Some(Image { usage: ImageUse::Enrol, .. }) => return refuse("it only obtains a node's own certificate"),
            Some(Image { names: Some(names), .. }) if !name_matches(names, node) => {
                return refuse(&format!("it is only for {names}"));
            }
            _ => {}
        }
        let lower_case = node.to_ascii_lowercase();
        if self.reserved_name(db, &Certificate::request(Ca::Own, &lower_case, Default::default())).await?.is_some() {
            return refuse("that is a server's name");
        }
        let record = db.node_named(node).await?.map(|row| row.record).unwrap_or_default();
        let has_proven_itself = record.image.is_none()
            && record.deactivated_at.is_none()
            && (record.facts.is_some() || record.agent_version.is_some() || record.tool == Some(Tool::Chef));
        if has_proven_itself || db.certificate_last_issued(&lower_case).await?.is_some() {
            return refuse("that node has a certificate of its own");
        }
        Ok(())
    }
}
