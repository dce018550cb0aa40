//! Thenward's pages, which are rendered on the server, and the actions behind their forms.
//!
//! A page is a function from a [`Visit`] to a [`Page`]. An action is a function from a visit and a form's [`Fields`] to
//! an [`Answer`]. Both call the use cases as the visitor, and [`Routes`] lists them all. Every form works as a plain
//! form; the scripts in `public/` add live updates, and keep what is typed.
//!
//! This crate knows no SQL and no HTTP library.

mod answer;
mod document;
mod failure;
mod fields;
mod frame;
mod help_link;
mod menu;
mod page;
mod pages;
mod repeats;
mod routes;
mod ui;
mod visit;

pub use self::answer::{Answer, SessionChange};
pub use self::document::{Assets, answer_document, failure_document, refused_sign_in_document};
pub use self::failure::{Failure, status_of};
pub use self::fields::Fields;
pub use self::page::{Page, Rendered};
pub use self::pages::{not_found, own_page};
pub use self::routes::{Action, Call, PageHandler, Routes};
pub use self::visit::{Request, Site, Visit};
