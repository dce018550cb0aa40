//! Image certificates, which are baked into a machine image and so are held by many machines.

use std::collections::BTreeMap;

use thenward_core::{Actor, Error, Precondition, Result, version_of};
use thenward_model::ca::certificate::CertificateState;
use thenward_model::ca::enrolment::{Image, ImageStatus, ImageUse};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::rights::Permission;
use thenward_store::Db;

use super::{Enrolment, check_scope};
use crate::names::check_certificate_name;

const MAX_IMAGES: usize = 500;
/// The list has room for as many undeclared images as declared ones.
const MAX_IMAGES_SHOWN: usize = 2 * MAX_IMAGES;
const NODES_SHOWN: usize = 10;

impl Enrolment {
    /// Lists the image certificates by name, including those that nodes share although nobody has declared them.
    pub async fn images(&self, actor: &Actor) -> Result<Vec<ImageStatus>> {
        actor.require(Permission::Read)?;
        let mut db = self.core.read();
        let mut by_name = BTreeMap::new();
        for (name, image) in db.images().await? {
            by_name.insert(name, ImageStatus { definition: Some(image), ..ImageStatus::default() });
        }
        for row in self.index.snapshot().await?.active() {
            if let Some(image) = &row.record.image {
                by_name.entry(image.clone()).or_default().sharing.sample(NODES_SHOWN, || row.node.name.clone());
            }
        }
        let mut images = Vec::new();
        for (name, status) in by_name.into_iter().take(MAX_IMAGES_SHOWN) {
            let (enrolled, last_enrolled_at) = db.image_enrolments(&name).await?;
            let certificate = db.certificate_last_issued(&name).await?;
            images.push(ImageStatus { name, certificate, enrolled, last_enrolled_at, ..status });
        }
        Ok(images)
    }

    /// Gives the declaration of one image certificate.
    pub async fn image(&self, actor: &Actor, name: &str) -> Result<Image> {
        actor.require(Permission::Read)?;
        self.core.read().image(name).await?.ok_or_else(|| Error::no_such("image certificate", name))
    }

    /// Gives a sentence for each part of a declaration that is probably a mistake. Nothing changes.
    pub async fn image_warnings(&self, actor: &Actor, name: &str, image: &Image) -> Result<Vec<String>> {
        actor.require(Permission::Administer)?;
        self.check_declaration(name, image)?;
        let mut db = self.core.read();
        let mut warnings = Vec::new();
        if db.image(name).await?.is_none() {
            let live = db.certificates_live(name).await?;
            if is_active_node(&mut db, name).await? {
                warnings.push(format!("{}.", cuts_off_node(name)));
            } else if live.iter().all(|certificate| certificate.state != CertificateState::Signed) {
                warnings.push(format!("No valid certificate for {name} is on record."));
            }
        }
        warnings.extend(self.advisor.known().await?.warnings(&image.grant()));
        Ok(warnings)
    }

    /// Declares the name's certificate an image certificate. A node's name is refused, unless `force` is set.
    pub async fn put_image(
        &self,
        actor: &Actor,
        name: &str,
        image: &Image,
        expected: &Precondition,
        force: bool,
    ) -> Result<()> {
        let who = actor.require(Permission::Administer)?;
        self.check_declaration(name, image)?;
        let mut write = self.core.write_for(actor).await?;
        let before = write.image(name).await?;
        expected.check("image certificate", name, before.as_ref().map(version_of).as_deref())?;
        if before.is_none() && write.images().await?.len() >= MAX_IMAGES {
            return Err(Error::Conflict(format!("There may be at most {MAX_IMAGES} image certificates")));
        }
        if before.is_none() && !force && is_active_node(&mut write, name).await? {
            return Err(Error::Conflict(format!("{}. Use “force” to declare it anyway", cuts_off_node(name))));
        }
        write.image_put(name, Some(image)).await?;
        write.events_append(Some(who), [image_event(name, Some(image)).changing(name, before, image)]).await?;
        write.commit().await?;
        self.listener.review_connections(&[name.to_owned()]).await
    }

    /// Makes an image certificate an ordinary one again. It is not revoked.
    pub async fn remove_image(&self, actor: &Actor, name: &str, expected: &Precondition) -> Result<()> {
        let who = actor.require(Permission::Administer)?;
        let mut write = self.core.write_for(actor).await?;
        let before = write.image(name).await?.ok_or_else(|| Error::no_such("image certificate", name))?;
        expected.check("image certificate", name, Some(&version_of(&before)))?;
        write.image_put(name, None).await?;
        write.events_append(Some(who), [image_event(name, None).changing(name, before, ())]).await?;
        write.commit().await?;
        self.listener.review_connections(&[name.to_owned()]).await
    }

    fn check_declaration(&self, name: &str, image: &Image) -> Result<()> {
        check_certificate_name(name)?;
        check_scope(&image.grant(), image.names.as_deref())?;
        if self.core.is_server_name(name) {
            return Err(Error::Conflict(format!("{name} is a server's name")));
        }
        Ok(())
    }
}

async fn is_active_node(db: &mut Db, name: &str) -> Result<bool> {
    let node = db.node_named(name).await?;
    Ok(node.is_some_and(|row| row.record.deactivated_at.is_none() && row.record.tombstone.is_none()))
}

fn cuts_off_node(name: &str) -> String {
    format!("{name} is a node, which would lose access at once if its certificate became an image certificate")
}

fn image_event(name: &str, image: Option<&Image>) -> NewEvent {
    let (kind, message) = match image.map(|image| image.usage) {
        Some(ImageUse::Enrol) => (EventKind::ImageDeclared, format!("The image certificate {name} only enrols nodes")),
        Some(ImageUse::Shared) => (EventKind::ImageDeclared, format!("Nodes may share the image certificate {name}")),
        None => (EventKind::ImageRemoved, format!("{name} is no longer an image certificate")),
    };
    NewEvent::new(kind, message)
}
