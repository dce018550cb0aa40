//! The menu, which is grouped by task.

use maud::{Markup, html};
use thenward_model::core::rights::Permission::{self, Administer, Read, ReadWithinLimit};
use thenward_ui::icon::{self, Icon};

use crate::Visit;
use crate::ui::icon;

struct Entry {
    group: Group,
    path: &'static str,
    label: &'static str,
    icon: Icon,
    /// The permission without which the entry is not offered.
    needs: Permission,
}

#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr, strum::VariantArray)]
enum Group {
    Overview,
    Fleet,
    Changes,
    Run,
    Machines,
    Settings,
}

const fn entry(group: Group, path: &'static str, label: &'static str, icon: Icon, needs: Permission) -> Entry {
    Entry { group, path, label, icon, needs }
}

const ENTRIES: [Entry; 24] = [
    entry(Group::Overview, "/", "Overview", icon::OVERVIEW, ReadWithinLimit),
    entry(Group::Fleet, "/nodes", "Nodes", icon::NODES, ReadWithinLimit),
    entry(Group::Fleet, "/query", "Query", icon::QUERY, ReadWithinLimit),
    entry(Group::Fleet, "/facts", "Facts", icon::FACTS, ReadWithinLimit),
    entry(Group::Fleet, "/packages", "Packages", icon::PACKAGES, ReadWithinLimit),
    entry(Group::Fleet, "/updates", "Updates", icon::UPDATES, ReadWithinLimit),
    entry(Group::Fleet, "/roles", "Roles", icon::ROLES, ReadWithinLimit),
    entry(Group::Fleet, "/certificates", "Certificates", icon::CERTIFICATES, Read),
    entry(Group::Changes, "/timeline", "Timeline", icon::TIMELINE, ReadWithinLimit),
    entry(Group::Changes, "/code", "Code", icon::CODE, ReadWithinLimit),
    entry(Group::Changes, "/events", "Events", icon::EVENTS, ReadWithinLimit),
    entry(Group::Run, "/run", "Run now", icon::TERMINAL, Permission::Run),
    entry(Group::Run, "/workflows", "Workflows", icon::WORKFLOWS, ReadWithinLimit),
    entry(Group::Run, "/executions", "Executions", icon::PLAY, ReadWithinLimit),
    entry(Group::Run, "/automation", "Triggers", icon::AUTOMATION, Read),
    entry(Group::Run, "/calendar", "Calendar", icon::CALENDAR, Read),
    entry(Group::Machines, "/machines", "Machines", icon::CLOUD, Read),
    entry(Group::Machines, "/groups", "Scaling groups", icon::GROUPS, Read),
    entry(Group::Machines, "/machines/checks", "Health checks", icon::HEALTH, Read),
    entry(Group::Settings, "/access", "Access", icon::APPROVAL, Administer),
    entry(Group::Settings, "/automation/destinations", "Notifications", icon::SEND, Read),
    entry(Group::Settings, "/sources", "Sources", icon::SOURCES, Read),
    entry(Group::Settings, "/applied", "Applied files", icon::CODE, Read),
    entry(Group::Settings, "/servers", "Servers", icon::SERVERS, Read),
];

pub fn menu(visit: &Visit, waiting_requests: u64) -> Markup {
    let current = entry_for(&visit.path).map(|entry| entry.path);
    let offered: Vec<_> =
        ENTRIES.iter().filter(|entry| visit.may(entry.needs)).map(|entry| (group_of(visit, entry), entry)).collect();
    html! {
        nav aria-label="Sections" {
            @for group in <Group as strum::VariantArray>::VARIANTS {
                @let entries: Vec<_> = offered.iter().filter(|(own, _)| own == group).map(|(_, entry)| entry).collect();
                @if !entries.is_empty() {
                    @let name: &str = group.into();
                    div role="group" aria-label=(name) {
                        @if *group != Group::Overview { small aria-hidden="true" { (name) } }
                        @for entry in entries {
                            a href=(entry.path) aria-current=[(current == Some(entry.path)).then_some("page")] {
                                (icon(entry.icon))
                                span { (entry.label) }
                                @if entry.path == "/certificates" && waiting_requests > 0 {
                                    b.count title="Requests waiting" { (waiting_requests) }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}

/// Returns the group to show an entry in. An entry for something that is not set up sits under Settings.
fn group_of(visit: &Visit, entry: &Entry) -> Group {
    let has_providers = || visit.services.machines.providers(&visit.actor).is_ok_and(|all| !all.is_empty());
    let has_logins = || visit.services.hosts.logins(&visit.actor).is_ok_and(|all| !all.is_empty());
    let is_set_up = match entry.path {
        "/machines" => has_providers() || has_logins(),
        "/groups" => has_providers(),
        _ => true,
    };
    if is_set_up { entry.group } else { Group::Settings }
}

/// Returns the entry that a page belongs to, which is the one with the longest path that leads to the page.
fn entry_for(path: &str) -> Option<&'static Entry> {
    let path = match path {
        _ if path.starts_with("/traits") => "/roles",
        _ if crate::pages::is_run_now(path) => "/run",
        _ => path,
    };
    let leads_to_it =
        |entry: &&Entry| path.strip_prefix(entry.path).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
    ENTRIES.iter().filter(leads_to_it).max_by_key(|entry| entry.path.len())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_page_belongs_to_its_nearest_entry() {
        let label = |path| super::entry_for(path).map(|entry| entry.label);
        assert_eq!(label("/"), Some("Overview"));
        assert_eq!(label("/machines/hosts"), Some("Machines"));
        assert_eq!(label("/machines/checks"), Some("Health checks"));
        assert_eq!(label("/account"), None);
    }
}
