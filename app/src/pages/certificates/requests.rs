//! `/certificates`: the waiting requests, and below them the decided certificates.

use thenward_model::ca::certificate::CertificateFilter;
use thenward_model::ca::certificate::CertificateState::{Requested, Signed};
use thenward_model::core::list::DEFAULT_LIMIT;

use super::{history, queue, tab_page};
use crate::pages::prelude::*;

pub async fn page(visit: &Visit) -> Result<Page> {
    let Visit { services, actor, query, .. } = visit;
    let certificates = &services.certificates;
    let state = query.parse("state")?;
    let narrowing = CertificateFilter {
        state: None,
        name: query.owned("name"),
        search: query.owned("search"),
        source: query.owned("source"),
    };
    let paging = query.paging(DEFAULT_LIMIT);
    if state == Some(Requested) {
        let waiting = certificates.waiting_requests(actor, &narrowing, &paging).await?;
        let sources = certificates.request_sources(actor).await?;
        return Ok(tab_page(visit, queue::section(visit, &waiting, &sources, pager(visit, &waiting))));
    }

    // A search and a single name's history both cover every state.
    let is_narrowed = narrowing != CertificateFilter::default();
    let filter = CertificateFilter { state: state.or((!is_narrowed).then_some(Signed)), ..narrowing };
    let listed = certificates.certificates(actor, &filter, &paging).await?;
    let decided = history::section(visit, &filter, is_narrowed, &listed);
    // Someone who is limited to some nodes may read only the history of one of those.
    if !visit.may(Permission::Read) {
        return Ok(Page::new("Certificates", decided));
    }

    let waiting = if is_narrowed {
        certificates.waiting_requests(actor, &filter, &Paging::default()).await?
    } else {
        certificates.queue(actor).await?
    };
    let sources = certificates.request_sources(actor).await?;
    let rest = cut_note(waiting.items.len(), waiting.total, &visit.here_with(&[("state", Requested.into())]));
    let content = html! {
        @if waiting.total > 0 || (filter.name.is_none() && filter.search.is_none()) {
            (queue::section(visit, &waiting, &sources, rest))
        }
        (decided)
    };
    Ok(tab_page(visit, content))
}
