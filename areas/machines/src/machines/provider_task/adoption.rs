//! After a restore, finds the machine that the lost server has already made, so that no second one is made.

use thenward_ca::restored_from;
use thenward_cloud::provider::Instance;
use thenward_core::Result;
use thenward_model::machines::machine::Machine;

use super::ProviderTask;
use crate::machines::marks::name_if_interchangeable;

impl ProviderTask {
    /// Adopts a listed instance in place of a wanted machine, if one was made for the same purpose.
    ///
    /// The answer is whether the provider may be asked for the machine. It may not until its list has been read.
    pub(super) async fn adopt_or_allow(&mut self, wanted: &Machine) -> Result<bool> {
        if restored_from(&mut self.core.read()).await?.is_none() {
            return Ok(true);
        }
        let Some(unrecorded) = &self.unrecorded else { return Ok(false) };
        let Some((name, instance)) = self.choose_adoptee(wanted, unrecorded).await? else { return Ok(true) };
        self.writer.adopt(&wanted.name, &name, instance.clone()).await?;
        if let Some(unrecorded) = &mut self.unrecorded {
            unrecorded.retain(|other| other.mark != instance.mark);
        }
        Ok(false)
    }

    /// Chooses among the instances that could stand for `wanted`, and prefers one whose agent is connected.
    async fn choose_adoptee(&self, wanted: &Machine, unrecorded: &[Instance]) -> Result<Option<(String, Instance)>> {
        let mut first = None;
        for instance in unrecorded.iter().filter(|instance| instance.fault.is_none()) {
            let Some(name) = name_if_interchangeable(wanted, &instance.mark) else { continue };
            if self.is_online(&name).await? {
                return Ok(Some((name, instance.clone())));
            }
            first.get_or_insert((name, instance.clone()));
        }
        Ok(first)
    }
}
