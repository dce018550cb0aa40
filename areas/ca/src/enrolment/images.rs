//! Image certificates, which are baked into a machine image and so are held by many machines.

use std::collections::BTreeMap;

use thenward_core::{Actor, Error, Result};
use thenward_model::ca::enrolment::{Image, ImageStatus, ImageUse};
use thenward_model::core::event::{EventKind, NewEvent};
use thenward_model::core::rights::Permission;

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
        for row in self.index.snapshot(&[]).await?.active() {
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

    /// Declares the name's certificate an image certificate. With no `image`, it becomes an ordinary one again.
    pub async fn put_image(&self, actor: &Actor, name: &str, image: Option<&Image>) -> Result<()> {
        let who = actor.require(Permission::Administer)?;
        let mut write = self.core.write_for(actor).await?;
        let mut declared = write.images().await?;
        if let Some(image) = image {
            self.check_declaration(name, image, &declared)?;
        }
        if !write.image_put(name, image).await? {
            return Err(Error::no_such("image certificate", name));
        }
        let before = declared.remove(name);
        write.events_append(Some(who), [image_event(name, image).changing(name, before, image)]).await?;
        write.commit().await?;
        self.listener.review_connections(&[name.to_owned()]).await
    }

    fn check_declaration(&self, name: &str, image: &Image, declared: &BTreeMap<String, Image>) -> Result<()> {
        check_certificate_name(name)?;
        check_scope(&image.grant(), image.names.as_deref())?;
        if self.core.is_server_name(name) {
            return Err(Error::Conflict(format!("{name} is a server's name")));
        }
        if declared.len() >= MAX_IMAGES && !declared.contains_key(name) {
            return Err(Error::Conflict(format!("There may be at most {MAX_IMAGES} image certificates")));
        }
        Ok(())
    }
}

fn image_event(name: &str, image: Option<&Image>) -> NewEvent {
    let (kind, message) = match image.map(|image| image.usage) {
        Some(ImageUse::Enrol) => (EventKind::ImageDeclared, format!("The image certificate {name} only enrols nodes")),
        Some(ImageUse::Shared) => (EventKind::ImageDeclared, format!("Nodes may share the image certificate {name}")),
        None => (EventKind::ImageRemoved, format!("{name} is no longer an image certificate")),
    };
    NewEvent::new(kind, message)
}
