//! The events for a certificate's changes of state.

use serde_json::json;
use thenward_model::ca::certificate::{Certificate, CertificateState};
use thenward_model::core::event::{EventKind, NewEvent};

/// The event that says a certificate has entered its present state. A `reason` is added to the message.
pub(crate) fn state_event(certificate: &Certificate, reason: Option<&str>) -> NewEvent {
    let Certificate { name, state, serial, fingerprint, claims, .. } = certificate;
    let (kind, earlier_state) = match state {
        CertificateState::Requested => (EventKind::CertificateRequested, CertificateState::Requested),
        CertificateState::Signed => (EventKind::CertificateSigned, CertificateState::Requested),
        CertificateState::Rejected => (EventKind::CertificateRejected, CertificateState::Requested),
        CertificateState::Expired => (EventKind::CertificateExpired, CertificateState::Requested),
        CertificateState::Revoked => (EventKind::CertificateRevoked, CertificateState::Signed),
    };
    let before = json!({ "state": earlier_state });
    let after = json!({ "state": state, "serial": serial, "fingerprint": fingerprint, "claims": claims });
    let reason = reason.map(|reason| format!(". {reason}")).unwrap_or_default();
    let message = format!("A certificate for {name} was {state}{reason}");
    NewEvent::new(kind, message).on_node(name).changing(name, before, after)
}
