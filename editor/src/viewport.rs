//! Panning and zooming, which decide the visible part of the sheet that the graph is drawn on.

use leptos::html::Div;
use leptos::prelude::*;
use thenward_model::executions::workflow::Point;

use thenward_ui::layout::{HEIGHT, WIDTH, bounds};

/// The smallest and largest zoom factors.
const SCALE_LIMITS: (f64, f64) = (0.1, 2.0);

/// The canvas element, with its current pan and zoom.
#[derive(Clone, Copy)]
pub struct Viewport {
    pub element: NodeRef<Div>,
    view: RwSignal<View>,
}

/// A pan and zoom. A point of the sheet appears at `point * scale + (x, y)` in the element.
#[derive(Clone, Copy, PartialEq)]
struct View {
    x: f64,
    y: f64,
    scale: f64,
}

impl Viewport {
    pub fn new() -> Self {
        Self { element: NodeRef::new(), view: RwSignal::new(View { x: 0.0, y: 0.0, scale: 1.0 }) }
    }

    pub fn transform(self) -> String {
        let View { x, y, scale } = self.view.get();
        format!("transform:translate({}px,{}px) scale({scale})", x.round(), y.round())
    }

    pub fn percent(self) -> String {
        format!("{}%", (self.view.get().scale * 100.0).round() as i32)
    }

    /// Returns the point of the sheet under the pointer.
    pub fn point(self, event: &web_sys::MouseEvent) -> Point {
        let (x, y) = self.inside(event);
        let view = self.view.get_untracked();
        Point { x: ((x - view.x) / view.scale) as i32, y: ((y - view.y) / view.scale) as i32 }
    }

    /// Returns the pointer's position relative to the canvas element.
    pub fn inside(self, event: &web_sys::MouseEvent) -> (f64, f64) {
        let corner = self.element.get_untracked().map(|element| element.get_bounding_client_rect());
        let (left, top) = corner.map_or((0.0, 0.0), |corner| (corner.left(), corner.top()));
        (f64::from(event.client_x()) - left, f64::from(event.client_y()) - top)
    }

    pub fn pan(self, right: f64, down: f64) {
        self.view.update(|view| (view.x, view.y) = (view.x + right, view.y + down));
    }

    /// Zooms about a position in the element, or about its centre if none is given.
    pub fn zoom(self, factor: f64, about: Option<(f64, f64)>) {
        let (width, height) = self.size();
        let (x, y) = about.unwrap_or((width / 2.0, height / 2.0));
        self.view.update(|view| {
            let scale = (view.scale * factor).clamp(SCALE_LIMITS.0, SCALE_LIMITS.1);
            *view = View { x: x - (x - view.x) * scale / view.scale, y: y - (y - view.y) * scale / view.scale, scale };
        });
    }

    pub fn fit(self, places: &[Point]) {
        let (width, height) = self.size();
        let (near, far) = bounds(places);
        let scale =
            (width / f64::from(far.x - near.x)).min(height / f64::from(far.y - near.y)).clamp(SCALE_LIMITS.0, 1.0);
        let centred = |room: f64, near: i32, far: i32| (room - f64::from(near + far) * scale) / 2.0;
        self.view.set(View { x: centred(width, near.x, far.x), y: centred(height, near.y, far.y), scale });
    }

    /// Pans by the least amount that brings a box into view.
    pub fn reveal(self, place: Point) {
        let (right, down) = self.pan_needed(place, 16.0);
        self.pan(right, down);
    }

    pub fn shows_all<'a>(self, mut places: impl Iterator<Item = &'a Point>) -> bool {
        places.all(|place| self.pan_needed(*place, 0.0) == (0.0, 0.0))
    }

    fn pan_needed(self, place: Point, margin: f64) -> (f64, f64) {
        let (width, height) = self.size();
        let view = self.view.get_untracked();
        let needed = |start: i32, length: i32, shift: f64, room: f64| {
            let start = f64::from(start) * view.scale + shift;
            (room - margin - start - f64::from(length) * view.scale).min(0.0).max(margin - start)
        };
        (needed(place.x, WIDTH, view.x, width), needed(place.y, HEIGHT, view.y, height))
    }

    fn size(self) -> (f64, f64) {
        self.element
            .get_untracked()
            .map_or((0.0, 0.0), |element| (element.client_width().into(), element.client_height().into()))
    }
}
