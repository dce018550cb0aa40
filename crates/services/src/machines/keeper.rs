//! Makes one provider's machines what the record says. It remembers nothing that a crash could lose.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use thenward_cloud::provider::{Failure, Instance, Order, Provider};
use thenward_model::automation::trigger::AUTOMATION;
use thenward_model::core::event::NewEvent;
use thenward_model::executions::execution::ExecutionState;
use thenward_model::executions::workflow::Overdue;
use thenward_model::fleet::node::Presence;
use thenward_model::machines::machine::Phase::{Booting, Creating, Destroying, Gone, Ready, Stranded, Wanted};
use thenward_store::MachineRow;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::event;
use crate::executions::Driver;
use crate::{Error, Result, Services, lock};

const GLANCE: Duration = Duration::from_millis(300);
/// Between lists while machines are coming or going, and otherwise.
const SOON: Duration = Duration::from_secs(5);
const SELDOM: Duration = Duration::from_secs(60);
const CALLS_AT_ONCE: usize = 8;

struct Keeper<'a> {
    services: &'a Services,
    name: &'a str,
    provider: Arc<dyn Provider>,
    settles_in: Duration,
    calls: JoinSet<Answer>,
    /// The machines that a call is under way for, and those whose last call failed a moment ago.
    busy: HashSet<String>,
    /// None while a list is being read.
    listed_at: Option<Instant>,
}

enum Answer {
    Listed(DateTime<Utc>, Result<Vec<Instance>, Failure>),
    Created(String, Result<Instance, Failure>),
    Destroyed(String, Result<(), Failure>),
    Rested(String),
    Nothing,
}

impl Services {
    pub async fn keep_provider(&self, name: &str, provider: Arc<dyn Provider>) -> ! {
        let settles_in = self.provider_settings(name).map_or(SELDOM, |settings| settings.settles_in);
        let (calls, busy, listed_at) = Default::default();
        let mut keeper = Keeper { services: self, name, provider, settles_in, calls, busy, listed_at };
        keeper.list();
        loop {
            if keeper.attend().await.inspect_err(Error::log).is_err() {
                tokio::time::sleep(SOON).await;
            }
            tokio::select! {
                Some(Ok(answer)) = keeper.calls.join_next() => drop(keeper.take(answer).await.inspect_err(Error::log)),
                () = tokio::time::sleep(GLANCE) => {}
            }
        }
    }
}

impl Keeper<'_> {
    async fn attend(&mut self) -> Result<()> {
        let rows = self.services.store.read().machines_of_provider(self.name, false).await?;
        for MachineRow { machine, asked_at, .. } in &rows {
            let name = &machine.name;
            let is_free = !self.busy.contains(&machine.name) && self.calls.len() < CALLS_AT_ONCE;
            match machine.state {
                Creating | Booting if self.is_online(name).await? => self.change(name, welcome).await.map(drop)?,
                Wanted | Creating | Booting if asked_at.is_some() && machine.enrol_by <= thenward_store::now() => {
                    self.change(name, give_up).await.map(drop)?
                }
                Wanted if is_free => self.create(name, machine.execution).await?,
                Destroying if is_free && let Some(id) = machine.instance.clone() => {
                    let provider = self.provider.clone();
                    let name = name.clone();
                    let instance =
                        Instance { id, mark: machine.mark.clone(), address: machine.address.clone(), fault: None };
                    self.busy.insert(name.clone());
                    self.calls.spawn(async move { Answer::Destroyed(name, provider.destroy(&instance).await) });
                }
                _ => {}
            }
        }
        let is_awaited = |row: &MachineRow| row.machine.state != Stranded && !self.busy.contains(&row.machine.name);
        let pause = if rows.iter().any(is_awaited) { SOON.min(self.settles_in) } else { SELDOM.min(self.settles_in) };
        if self.listed_at.is_some_and(|at| at.elapsed() >= pause) {
            self.list();
        }
        Ok(())
    }

    fn list(&mut self) {
        let provider = self.provider.clone();
        let began = thenward_store::now();
        self.listed_at = None;
        self.calls.spawn(async move { Answer::Listed(began, provider.list().await) });
    }

    /// That it is being asked for is on the disk before the provider hears of it.
    async fn create(
        &mut self,
        name: &str,
        execution: thenward_model::executions::execution::ExecutionId,
    ) -> Result<()> {
        let state = self.services.store.read().execution_row(execution).await?.map(|row| row.state);
        if state == Some(ExecutionState::Paused) {
            return Ok(());
        }
        let begin = |row: &mut MachineRow, now: DateTime<Utc>| match row.machine.state {
            Wanted if state != Some(ExecutionState::Running) => {
                fail(row, "Its execution ended before it was made".into(), Gone)
            }
            Wanted => {
                if row.asked_at.replace(now).is_none() {
                    row.machine.enrol_by += now - row.machine.created_at;
                }
                row.machine.state = Creating;
                None
            }
            _ => None,
        };
        let Some(row) = Some(self.change(name, begin).await?).filter(|row| row.machine.state == Creating) else {
            return Ok(());
        };
        let token =
            self.services.ca.sealer.open(&row.sealed).ok_or_else(|| Error::internal("A token cannot be decrypted"))?;
        // The steps after this one converge it, in their order.
        let user_data =
            self.services.user_data(&String::from_utf8_lossy(&token), Some(name), row.environment.as_deref(), false);
        let provider = self.provider.clone();
        let order = Order { mark: row.machine.mark, name: name.into(), role: row.machine.role, user_data };
        self.busy.insert(name.into());
        self.calls.spawn(async move { Answer::Created(order.name.clone(), provider.create(&order).await) });
        Ok(())
    }

    async fn take(&mut self, answer: Answer) -> Result<()> {
        match answer {
            Answer::Listed(began, listed) => {
                self.listed_at = Some(Instant::now());
                {
                    let seen = &mut lock(&self.services.sightings).providers;
                    let status = seen.entry(self.name.into()).or_default();
                    status.error = listed.as_ref().err().map(ToString::to_string);
                    status.read_at = listed.is_ok().then_some(began).or(status.read_at);
                }
                if let Ok(instances) = listed {
                    self.compare(began, instances).await?;
                }
            }
            Answer::Created(name, made) => {
                self.busy.remove(&name);
                self.change(&name, |row, now| created(row, made, now)).await?;
            }
            Answer::Destroyed(name, done) => {
                let rested = name.clone();
                let pause = if done.is_ok() { Duration::ZERO } else { SOON.min(self.settles_in) };
                self.calls.spawn(async move {
                    tokio::time::sleep(pause).await;
                    Answer::Rested(rested)
                });
                self.change(&name, |row, _| destroyed(row, done)).await?;
            }
            Answer::Rested(name) => drop(self.busy.remove(&name)),
            Answer::Nothing => {}
        }
        Ok(())
    }

    /// A machine whose mark is not on record is not ours, and is never touched.
    async fn compare(&mut self, began: DateTime<Utc>, instances: Vec<Instance>) -> Result<()> {
        let mut db = self.services.store.read();
        let mut by_mark = HashMap::<_, Vec<_>>::new();
        let mut spare = Vec::new();
        instances.into_iter().for_each(|instance| by_mark.entry(instance.mark.clone()).or_default().push(instance));
        let may_bury = self.provider.sees_all() && crate::automation::restraint(&mut db).await?.is_none();
        for row in db.machines_of_provider(self.name, true).await? {
            let machine = &row.machine;
            let mut found = by_mark.remove(&row.machine.mark).unwrap_or_default();
            let is_settled = row.asked_at.is_none_or(|at| at + self.settles_in <= began);
            let is_being_made = machine.instance.is_none() && self.busy.contains(&machine.name);
            let own = found
                .iter()
                .position(|it| machine.instance.as_ref().is_none_or(|id| *id == it.id))
                .map(|at| found.remove(at));
            match (own, machine.state) {
                _ if is_being_made => continue,
                (Some(own), state) => {
                    spare.append(&mut found);
                    let is_news =
                        machine.instance.is_none() || (own.address.is_some() && own.address != machine.address);
                    if is_news || (own.fault.is_some() && state == Booting) {
                        self.change(&machine.name, |row, _| sighted(row, own)).await?;
                    }
                }
                (None, _) if !is_settled => {}
                (None, Creating) => self.change(&machine.name, ask_again).await.map(drop)?,
                (None, Destroying) if machine.instance.is_none() || self.provider.sees_all() => {
                    self.change(&machine.name, |row, _| destroyed(row, Ok(()))).await?;
                }
                (None, Booting | Ready | Stranded) if may_bury && !self.is_thought_online(&machine.name).await? => {
                    self.change(&machine.name, presume_gone).await?;
                }
                (None, _) => {}
            }
        }
        // These came too late, or were out of reach when they were to go.
        for (mark, mut found) in by_mark {
            match db
                .machine_marked(&mark)
                .await?
                .filter(|row| row.machine.provider == self.name && row.machine.state == Gone)
            {
                Some(row) if row.is_presumed_gone => self.change(&row.machine.name, find_again).await.map(drop)?,
                Some(_) => spare.append(&mut found),
                None => {}
            }
        }
        for instance in spare.into_iter().take(CALLS_AT_ONCE.saturating_sub(self.calls.len())) {
            let provider = self.provider.clone();
            self.calls.spawn(async move {
                provider
                    .destroy(&instance)
                    .await
                    .inspect_err(|why| tracing::warn!("Cannot destroy the spare {}: {why}", instance.id))
                    .ok();
                Answer::Nothing
            });
        }
        Ok(())
    }

    async fn is_online(&self, name: &str) -> Result<bool> {
        Ok(self.services.fleet(&[]).await?.named(name).is_some_and(|row| row.node.presence == Presence::Online))
    }

    /// As it is during the grace period, which also covers our own restart.
    async fn is_thought_online(&self, name: &str) -> Result<bool> {
        Ok(self.services.fleet(&[]).await?.named(name).is_some_and(|row| row.record.is_told_online))
    }

    /// Under the writer lock, and with all that follows from it.
    async fn change(
        &self,
        name: &str,
        change: impl FnOnce(&mut MachineRow, DateTime<Utc>) -> Option<NewEvent>,
    ) -> Result<MachineRow> {
        let mut driver = Driver::begin(self.services, None).await?;
        let mut row = driver.write.machine(name).await?.ok_or_else(|| Error::no_such("machine", name))?;
        let was_alive = row.machine.state.is_alive();
        let (execution, step) = row.step;
        let event = change(&mut row, driver.write.now()).map(|event| event.in_execution(execution));
        if row.machine.state >= Ready {
            row.sealed.clear();
        }
        driver.write.machine_put(&row).await?;
        driver.write.events_append(None, event).await?;
        if was_alive && !row.machine.state.is_alive() {
            driver.write.enrolment_token_revoke(row.token).await?;
            self.services.decommission(&mut driver.write, name, AUTOMATION, row.machine.error.as_deref(), None).await?;
        }
        driver.input(execution, |machine| machine.recheck_server_step(step)).await?;
        driver.commit().await?;
        self.services.review_agents(&[name.to_owned()]).await?;
        Ok(row)
    }
}

fn created(row: &mut MachineRow, made: Result<Instance, Failure>, now: DateTime<Utc>) -> Option<NewEvent> {
    row.asked_at = Some(now);
    match made {
        Ok(instance) => sighted(row, instance),
        // The refusal may have left a broken machine behind, which a list then finds.
        Err(Failure::Refused(why)) if row.machine.state == Creating => fail(row, why, Destroying),
        Err(other) => {
            row.machine.error.get_or_insert(other.to_string());
            None
        }
    }
}

/// A fault condemns only a machine that has never enrolled. One that has may still be running, and is healing's concern.
fn sighted(row: &mut MachineRow, Instance { id, address, fault, .. }: Instance) -> Option<NewEvent> {
    let machine = &mut row.machine;
    let is_new = machine.instance.replace(id.clone()).is_none();
    machine.address = address.or(machine.address.take());
    if machine.state < Booting {
        machine.state = Booting;
        machine.error = None;
    }
    match fault.filter(|_| machine.state == Booting) {
        Some(why) => fail(row, why, Destroying),
        None => is_new.then(|| event("created", machine, &format!("was created by {}, as {id}", machine.provider))),
    }
}

fn ask_again(row: &mut MachineRow, _: DateTime<Utc>) -> Option<NewEvent> {
    if row.machine.state == Creating {
        row.machine.state = Wanted;
    }
    None
}

fn welcome(row: &mut MachineRow, _: DateTime<Utc>) -> Option<NewEvent> {
    matches!(row.machine.state, Creating | Booting).then(|| {
        row.machine.state = Ready;
        row.machine.error = None;
        event("ready", &row.machine, "has enrolled")
    })
}

fn give_up(row: &mut MachineRow, _: DateTime<Utc>) -> Option<NewEvent> {
    let machine = &mut row.machine;
    (machine.state < Ready).then(|| {
        let is_kept = machine.state != Wanted && row.overdue == Overdue::Keep;
        let cause = machine.error.take().map(|why| format!(". {why}")).unwrap_or_default();
        let words = format!("did not enrol in time, and is {}{cause}", if is_kept { "kept" } else { "destroyed" });
        machine.state = if is_kept { Stranded } else { Destroying };
        machine.error = Some(format!("It {words}"));
        event("overdue", machine, &words)
    })
}

fn presume_gone(row: &mut MachineRow, _: DateTime<Utc>) -> Option<NewEvent> {
    row.is_presumed_gone = row.machine.state != Destroying;
    fail(row, "Its provider no longer has it".into(), Gone)
}

fn find_again(row: &mut MachineRow, _: DateTime<Utc>) -> Option<NewEvent> {
    row.is_presumed_gone = false;
    fail(row, "Its provider has it after all, and its node was decommissioned".into(), Stranded)
}

fn fail(row: &mut MachineRow, why: String, then: thenward_model::machines::machine::Phase) -> Option<NewEvent> {
    let event = event("failed", &row.machine, &format!("is lost. {why}"));
    row.machine.state = then;
    row.machine.error = Some(why);
    Some(event)
}

fn destroyed(row: &mut MachineRow, done: Result<(), Failure>) -> Option<NewEvent> {
    let Err(failure) = done else {
        let was_there = std::mem::replace(&mut row.machine.state, Gone) != Gone && row.machine.instance.is_some();
        return was_there.then(|| event("destroyed", &row.machine, "was destroyed"));
    };
    row.is_refused = matches!(failure, Failure::Refused(_));
    row.machine.error = Some(failure.to_string());
    None
}
