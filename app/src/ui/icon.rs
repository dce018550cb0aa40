//! Line icons on a 16-unit square.

use leptos::prelude::*;

#[derive(Clone, Copy)]
pub struct Icon(&'static str);

pub const BRAND: Icon = Icon("M2 3l5 5-5 5M8.5 3l5 5-5 5");
pub const OVERVIEW: Icon = Icon("M2.5 2.5h4v6h-4zM9.5 2.5h4v3h-4zM9.5 8.5h4v5h-4zM2.5 11.5h4v2h-4z");
pub const NODES: Icon = Icon("M2.5 2.5h11v4.5h-11zM2.5 9h11v4.5h-11zM5 4.75h.1M5 11.25h.1");
pub const CERTIFICATES: Icon = Icon("M8 1.8l5 1.8v4c0 3-2 5.3-5 6.6C5 12.9 3 10.6 3 7.6v-4zM5.8 8l1.6 1.6 2.8-3");
pub const TIMELINE: Icon = Icon("M2 4h6M5 8h7M9 12h5");
pub const WORKFLOWS: Icon = Icon("M1.5 2.5h5v4h-5zM9.5 9.5h5v4h-5zM4 6.5v5h5.5");
pub const PLAY: Icon = Icon("M4.5 2.8v10.4l8.5-5.2z");

impl Icon {
    pub fn view(self) -> AnyView {
        view! { <svg class="icon" viewBox="0 0 16 16" aria-hidden="true"><path d=self.0 /></svg> }.into_any()
    }
}
