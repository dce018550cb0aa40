//! `/machines`: the providers, and the machines that were provisioned from them.

use thenward_model::machines::machine::{Machine, Phase, ProviderStatus};

use crate::pages::prelude::*;

const PROVIDER_EXAMPLE: &str = r#"[providers.east]
kind = "ec2"
region = "us-east-1"
image = "ami-12c6146b"
instance_type = "t3.small""#;

pub async fn page(visit: &Visit) -> Result<Page> {
    let state = visit.query.parse("state")?;
    let providers = visit.services.machines.providers(&visit.actor)?;
    let machines = visit.services.machines.machines(&visit.actor, None, None, state, &super::paging(visit)).await?;
    let provider_rows = providers.iter().map(|provider| provider_row(visit, provider));
    let when_empty = empty_with_example(
        "No such machines",
        "Machines are created by a scaling group, or by a step such as:",
        "web: { provision: east, role: web, count: 2 }",
    );
    let content = html! {
        (super::machine_tabs(visit))
        (card(Table::new(&["Provider", "Kind", "Last listed"], provider_rows).or_empty(no_providers())))
        @if !providers.is_empty() || machines.total > 0 || state.is_some() {
            (state_tabs(visit, state, &[Phase::Ready, Phase::Stranded, Phase::Gone]))
            (card(machine_table(visit, &machines).or_empty(when_empty)))
        }
    };
    Ok(Page::new("Machines", content).polled())
}

pub async fn destroy(visit: &Visit, form: Fields) -> Result<Answer> {
    let machine = visit.services.machines.destroy_machine(&visit.actor, form.text("name")).await?;
    Ok(Answer::done(format!("The machine {} is being destroyed.", machine.name)))
}

pub fn no_providers() -> Markup {
    let advice = "Add EC2, CloudStack, OpenStack, your own hosts or a program to the config file:";
    empty_with_example("No providers yet", advice, PROVIDER_EXAMPLE)
}

pub fn machine_table(visit: &Visit, machines: &List<Machine>) -> Table {
    let headings = ["Machine", "State", "Where", "Requested", ">Action"];
    let columns = if visit.may(Permission::Operate) { &headings[..] } else { &headings[..4] };
    Table::paged(visit, columns, machines, |machine| machine_row(visit, machine)).class("folding")
}

fn machine_row(visit: &Visit, machine: &Machine) -> Row {
    let name = &machine.name;
    let question = format!(
        "{name} is decommissioned and its disks are deleted, with no draining. A scaling group would replace it."
    );
    let destroy = Form::action("destroy-machine").about("name", name);
    let cells = html! {
        td.capped { @if machine.state == Phase::Ready { (node_link(name)) } @else { span.name { (name) } } }
        td { (badge(machine.state)) }
        td.wide.prose {
            (machine.provider)
            @for detail in machine.instance.iter().chain(&machine.address) { " · " (detail) }
            @if let Some(error) = &machine.error { " " span.cause { (error) } }
        }
        td { (visit.ago(machine.created_at)) " in " (execution_link(machine.execution)) }
        @if visit.may(Permission::Operate) {
            td.end {
                @if machine.state < Phase::Destroying { (destroy.confirm_danger("Destroy", &question, "Destroy it")) }
            }
        }
    };
    Row::new(name, cells)
}

fn provider_row(visit: &Visit, ProviderStatus { name, kind, read_at, error }: &ProviderStatus) -> Row {
    let cells = html! {
        td.capped { span.name { (name) } }
        td { (kind) }
        td.wide.prose {
            (or_dash(read_at.map(|at| visit.ago(at))))
            @if let Some(error) = error { " " span.badge.bad { "failing" } " " span.cause { (error) } }
        }
    };
    Row::new(name, cells)
}
