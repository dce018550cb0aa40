//! A provider whose machines are a list in memory.

use std::sync::Mutex;

use thenward_cloud::provider::{Failure, Instance, Order, Provider};

/// Each instance has its machine's name as its id.
#[derive(Default)]
pub struct FakeProvider(Mutex<Vec<Instance>>);

impl FakeProvider {
    /// The names of the machines that exist, in order.
    pub fn names(&self) -> Vec<String> {
        let mut names: Vec<_> = self.0.lock().unwrap().iter().map(|instance| instance.id.clone()).collect();
        names.sort();
        names
    }
}

#[async_trait::async_trait]
impl Provider for FakeProvider {
    async fn create(&self, order: &Order) -> Result<Instance, Failure> {
        let instance = Instance { id: order.name.clone(), mark: order.mark.clone(), ..Instance::default() };
        self.0.lock().unwrap().push(instance.clone());
        Ok(instance)
    }

    async fn list(&self) -> Result<Vec<Instance>, Failure> {
        Ok(self.0.lock().unwrap().clone())
    }

    async fn destroy(&self, instance: &Instance) -> Result<(), Failure> {
        self.0.lock().unwrap().retain(|other| other.id != instance.id);
        Ok(())
    }
}
