//! Line icons on a 16-unit square.

/// An icon, held as the data of one SVG path.
#[derive(Clone, Copy)]
pub struct Icon(&'static str);

pub const BRAND: Icon = Icon("M2 3l5 5-5 5M8.5 3l5 5-5 5");
pub const OVERVIEW: Icon = Icon("M2.5 2.5h4v6h-4zM9.5 2.5h4v3h-4zM9.5 8.5h4v5h-4zM2.5 11.5h4v2h-4z");
pub const NODES: Icon = Icon("M2.5 2.5h11v4.5h-11zM2.5 9h11v4.5h-11zM5 4.75h.1M5 11.25h.1");
pub const CERTIFICATES: Icon = Icon("M8 1.8l5 1.8v4c0 3-2 5.3-5 6.6C5 12.9 3 10.6 3 7.6v-4zM5.8 8l1.6 1.6 2.8-3");
pub const FACTS: Icon = Icon("M2.5 3.5h11M2.5 8h7M2.5 12.5h3.5");
pub const QUERY: Icon = Icon("M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9zM10.3 10.3l3.2 3.2");
pub const PACKAGES: Icon = Icon("M8 1.8l5.5 3v6.4l-5.5 3-5.5-3V4.8zM2.5 4.8L8 7.8l5.5-3M8 7.8v6.4");
pub const UPDATES: Icon = Icon("M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM8 11V5.2M5.5 7.5L8 5l2.5 2.5");
pub const CALENDAR: Icon = Icon("M2.5 3.5h11v10h-11zM2.5 6.5h11M5.5 2v3M10.5 2v3");
pub const ROLES: Icon = Icon("M2.5 2.5h5.2l5.8 5.8-5.2 5.2-5.8-5.8zM5.4 5.4h.1");
pub const SOURCES: Icon = Icon("M8 2v7.5M5 6.5l3 3 3-3M2.5 10v3.5h11V10");
pub const SERVERS: Icon = Icon("M6 2h4v3.5H6zM1.5 10.5h4V14h-4zM10.5 10.5h4V14h-4zM8 5.5V8M3.5 10.5V8h9v2.5");
pub const TIMELINE: Icon = Icon("M2 4h6M5 8h7M9 12h5");
pub const WORKFLOWS: Icon = Icon("M1.5 2.5h5v4h-5zM9.5 9.5h5v4h-5zM4 6.5v5h5.5");
pub const TERMINAL: Icon = Icon("M2.5 4l4 4-4 4M8.5 12.5h5");
pub const PLAY: Icon = Icon("M4.5 2.8v10.4l8.5-5.2z");
pub const APPROVAL: Icon =
    Icon("M8 2.5a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5zM3 13.5c.4-2.6 2.4-3.8 5-3.8s4.6 1.2 5 3.8");
pub const CLOCK: Icon = Icon("M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM8 4.8V8l2.2 1.5");
pub const EVENTS: Icon = Icon("M1.5 8h3l2-5 3 10 2-5h3");
pub const AUTOMATION: Icon = Icon("M9 1.8L3.5 9H8l-1 5.2L12.5 7H8z");
pub const GROUPS: Icon = Icon("M8 2l6 3-6 3-6-3zM2 8l6 3 6-3M2 11l6 3 6-3");
pub const CLOUD: Icon = Icon("M4.6 12.5a2.9 2.9 0 0 1-.5-5.7 4 4 0 0 1 7.8-.1 2.9 2.9 0 0 1-.4 5.8z");
pub const SEND: Icon = Icon("M13.5 2.5l-11 4.5 4.5 2 2 4.5zM13.5 2.5L7 9");
pub const CODE: Icon = Icon("M5.5 4.5L2 8l3.5 3.5M10.5 4.5L14 8l-3.5 3.5");
pub const HEALTH: Icon = Icon("M8 13.5C4 10.8 2 8.6 2 6a3 3 0 0 1 6-.8A3 3 0 0 1 14 6c0 2.6-2 4.8-6 7.5z");
pub const UNDO: Icon = Icon("M5.5 3L2.5 6l3 3M2.5 6h7a3.5 3.5 0 0 1 0 7H7");
pub const REDO: Icon = Icon("M10.5 3l3 3-3 3M13.5 6h-7a3.5 3.5 0 0 0 0 7H9");
pub const PLUS: Icon = Icon("M8 3.5v9M3.5 8h9");
pub const MINUS: Icon = Icon("M3.5 8h9");
pub const FIT: Icon = Icon("M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10");
pub const CROSS: Icon = Icon("M4 4l8 8M12 4l-8 8");
pub const UP: Icon = Icon("M4 10l4-4 4 4");
pub const DOWN: Icon = Icon("M4 6l4 4 4-4");

impl Icon {
    /// Returns the `d` attribute of the icon's path.
    pub fn path(self) -> &'static str {
        self.0
    }
}
