use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use chrono::DateTime;
use thenward_model::core::audit::{ActorKind, Author, RefusalKind};

use super::ledger::{Ledger, MAX_PER_SENDER, MAX_PER_WINDOW, MAX_SIGN_INS, Refusal, WINDOW};
use super::one_line;

const START: DateTime<chrono::Utc> = DateTime::UNIX_EPOCH;

fn refusal(name: &str, actor_kind: ActorKind, kind: RefusalKind, address: impl Into<IpAddr>) -> Refusal {
    let author = Author { name: name.into(), kind: actor_kind, address: Some(address.into()), token: None };
    Refusal { author, is_node: actor_kind == ActorKind::Certificate, kind, target: "x".into(), reason: "No".into() }
}

fn by_user(name: &str, kind: RefusalKind) -> Refusal {
    refusal(name, ActorKind::User, kind, Ipv4Addr::LOCALHOST)
}

fn failed_sign_in(name: &str, address: u32) -> Refusal {
    refusal(name, ActorKind::Stranger, RefusalKind::SignIn, Ipv4Addr::from_bits(address))
}

fn after(refusals: impl IntoIterator<Item = Refusal>) -> Ledger {
    let mut ledger = Ledger::default();
    for refusal in refusals {
        ledger.note(refusal, START);
    }
    ledger
}

#[test]
fn a_flood_is_counted_when_its_hour_ends_and_the_allowance_is_then_renewed() {
    let mut ledger = after((0..1000).map(|_| by_user("ann", RefusalKind::Change)));
    ledger.close_ended_windows(START + WINDOW / 2);
    assert_eq!(ledger.waiting().len(), MAX_PER_SENDER);
    ledger.forget_stored(MAX_PER_SENDER);

    ledger.close_ended_windows(START + WINDOW);
    ledger.note(by_user("ann", RefusalKind::Change), START + WINDOW);
    let [counted, next] = ledger.waiting() else { panic!("{:?}", ledger.waiting()) };
    assert_eq!(counted.message, "The log leaves out 980 refused changes since 1970-01-01T00:00:00Z");
    assert_eq!(counted.author.name, "ann");
    assert_eq!(next.action, "request.refused");
}

#[test]
fn a_flood_from_many_addresses_hides_no_other_name_and_not_the_user_s_own_refusals() {
    let mut ledger = after((0..10_000).map(|address| failed_sign_in("ann", address)));
    assert_eq!(ledger.waiting().len(), MAX_PER_WINDOW);
    ledger.note(failed_sign_in("bob", 1), START);
    ledger.note(by_user("ann", RefusalKind::Change), START);
    assert_eq!(ledger.waiting().len(), MAX_PER_WINDOW + 2);
}

#[test]
fn a_flood_on_many_names_leaves_each_its_first_entry() {
    let attempts = |user| (0..MAX_PER_SENDER).map(move |_| failed_sign_in(&format!("user{user}"), 1));
    let ledger = after((0..500).flat_map(attempts));
    assert_eq!(ledger.waiting().len(), MAX_SIGN_INS + 500 - MAX_SIGN_INS / MAX_PER_SENDER);
}

#[test]
fn one_ipv6_network_is_one_sender() {
    let from = |host| refusal("ann", ActorKind::User, RefusalKind::Change, Ipv6Addr::from_bits(host));
    assert_eq!(after((0..100).map(from)).waiting().len(), MAX_PER_SENDER);
}

#[test]
fn a_repeated_read_has_one_entry_and_uses_up_no_allowance_for_changes() {
    let mut ledger = after((0..1000).map(|_| by_user("ann", RefusalKind::Read)));
    ledger.note(by_user("ann", RefusalKind::Change), START);
    assert_eq!(ledger.waiting().len(), 2);
}

#[test]
fn nodes_share_one_allowance() {
    let by_node = |node| refusal(&format!("web{node}"), ActorKind::Certificate, RefusalKind::Read, Ipv4Addr::LOCALHOST);
    let mut ledger = after((0..5000).map(by_node));
    ledger.close_all_windows(START);
    assert_eq!(ledger.waiting().len(), MAX_PER_WINDOW + 1);
    assert_eq!(ledger.waiting()[MAX_PER_WINDOW].change.after["count"], 5000 - MAX_PER_WINDOW);
}

#[test]
fn a_caller_s_text_is_one_short_line() {
    assert_eq!(one_line("a\nb\0c"), "a b c");
    assert_eq!(one_line(&"x".repeat(5000)).chars().count(), 300);
}
