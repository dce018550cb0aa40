//! The warnings at the top of a node's page.

use chrono::TimeDelta;
use thenward_model::fleet::node::NodeDetail;

use crate::pages::code::pin_notice;
use crate::pages::prelude::*;

/// The time for which a refusal or a rebuild stays on the page.
const NOTICE_LIFETIME: TimeDelta = TimeDelta::days(14);

pub fn render(visit: &Visit, detail: &NodeDetail) -> Markup {
    let is_recent = |at| visit.now - at < NOTICE_LIFETIME;
    let placement = &detail.placement;
    html! {
        @if let Some(tombstone) = &detail.tombstone {
            (warning(html! {
                "Decommissioned at " (visit.exact(tombstone.at)) " by " (who(&tombstone.by))
                @if let Some(reason) = &tombstone.reason { ": " (reason) }
                "."
            }))
        } @else if let Some(at) = detail.deactivated_at {
            (warning(html! {
                "Deactivated at " (visit.exact(at))
                ". Until it reports again, this node is left out of lists and its exports are withdrawn."
            }))
        }
        @if !placement.conflict.is_empty() {
            (warning(html! {
                "The rules of " (placement.conflict.join(" and "))
                " all match this node, so it has no role and its compiles fail. Narrow a rule, or pin the node."
            }))
        }
        @if let Some(pin) = &detail.execution_pin { (pin_notice(pin)) }
        @if !placement.notes.is_empty() { (warning(placement.notes.join(" "))) }
        @if let Some(refusal) = detail.refusal.as_ref().filter(|refusal| is_recent(refusal.at)) {
            (warning(html! { (visit.exact(refusal.at)) ": " (refusal.reason) }))
        }
        @if let Some(at) = detail.rebuilt_at.filter(|at| is_recent(*at)) {
            (warning(html! { "Rebuilt: since " (visit.exact(at)) ", another machine reports under this name." }))
        }
        @if !detail.clones.is_empty() {
            (warning(html! {
                "These nodes report the same machine id, so they are probably clones of one image: "
                (some_nodes(&List::whole(detail.clones.clone()), None))
            }))
        }
    }
}
