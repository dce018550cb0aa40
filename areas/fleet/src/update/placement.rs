//! The evidence for a node's role and environment, and working those out from it.

use thenward_core::Result;
use thenward_model::ca::certificate::CertificateState;
use thenward_model::core::event::EventKind;
use thenward_model::core::text::shorten;
use thenward_model::fleet::facts::Facts;
use thenward_model::fleet::role::{Choice, Placement};

use super::NodeUpdate;
use super::bounds::MAX_TEXT_CHARS;
use crate::pick;

impl NodeUpdate<'_> {
    /// Takes the role and environment from the certificate that our CA holds for the node's name, if it holds one.
    pub async fn read_certificate(&mut self) -> Result<()> {
        let signed = self.write.certificate_named(&self.node.name, CertificateState::Signed).await?;
        let extensions = signed.map(|certificate| certificate.claims.extensions).unwrap_or_default();
        self.record.evidence.issued = choice_in(|name| extensions.get(name).map(String::as_str));
        self.needs_placing = true;
        Ok(())
    }

    /// Records which image's certificate the node shares, if any. Nothing vouches for the name of a node that does.
    pub fn set_image(&mut self, image: Option<String>) {
        if let Some(name) = &image
            && image != self.record.image
        {
            self.add_event(EventKind::NodeSharing, &format!("shares the certificate {name}"));
        }
        self.record.evidence.is_name_claimed = image.is_some();
        self.record.image = image;
        self.needs_placing = true;
    }

    /// Pins the node to a role, an environment or both. An empty choice removes the pin.
    pub fn pin(&mut self, choice: Choice) {
        self.record.evidence.pin = choice;
        self.needs_placing = true;
    }

    /// Sets the node's role and environment, and adds an event if the role changes.
    pub(crate) fn set_placement(&mut self, placement: Placement) {
        if placement.role != self.record.placement.role && !self.is_new {
            let predicate = match &placement.role {
                Some(role) => format!("now has the role {role}"),
                None => "now has no role".to_owned(),
            };
            self.add_event(EventKind::NodeRoleChanged, &predicate);
        }
        self.record.placement = placement;
        self.needs_placing = false;
    }

    pub(super) async fn place_if_needed(&mut self) -> Result<()> {
        if self.needs_placing {
            self.place(None).await?;
        }
        Ok(())
    }

    /// Works out the node's role and environment. A caller that has all of the node's facts saves a query with them.
    pub(super) async fn place(&mut self, all_facts: Option<&Facts<'_>>) -> Result<()> {
        let rules = self.writer.role_rules_in(self.write).await?;
        let values = match all_facts {
            Some(facts) => pick(rules.fact_paths(), facts),
            None => self.write.facts_of(self.node.id).await?.read(|facts| pick(rules.fact_paths(), facts))?,
        };
        let placement = rules.place(&self.node.name, &self.record.evidence, &|position| values[position].as_ref());
        self.set_placement(placement);
        Ok(())
    }
}

/// The role and environment that a certificate's extensions ask for. `extension` gives one's value by its short name.
pub fn choice_in<'a>(extension: impl Fn(&str) -> Option<&'a str>) -> Choice {
    let value_of = |name| {
        let value = extension(name)?.trim();
        (!value.is_empty()).then(|| shorten(value, MAX_TEXT_CHARS))
    };
    Choice { role: value_of("pp_role"), environment: value_of("pp_environment") }
}
