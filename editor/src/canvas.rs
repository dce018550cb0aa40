//! The editor's canvas: a box for each step, an arrow for each dependency, and the pointer gestures on them.

use leptos::prelude::*;
use thenward_model::core::text::count;
use thenward_model::executions::workflow::{Edit, Point, When};
use wasm_bindgen::JsCast;
use web_sys::{DragEvent, HtmlElement, PointerEvent, WheelEvent};

use super::{Editor, keys, palette};
use crate::parts::{arrowhead, notice, summary};
use thenward_ui::layout::{HEIGHT, WIDTH, at, curve, route};

/// The spacing of the grid that boxes snap to, in pixels.
pub const GRID: i32 = 8;
const HINT: &str = "Add a step from the bar above. Then drag from its dot to the step that should run after it.";

/// The pointer drag that is in progress.
#[derive(Clone, Copy, PartialEq)]
enum Gesture {
    /// The view is being panned. The values are the pointer's last position in the canvas element.
    Pan(f64, f64),
    Move {
        from: Point,
    },
    Link,
    Marquee {
        from: Point,
    },
}

/// The pointer state of the canvas.
#[derive(Clone, Copy)]
struct Canvas {
    editor: Editor,
    gesture: RwSignal<Option<Gesture>>,
    pointer: RwSignal<Point>,
    /// The distance that the selection has been dragged. Only selected boxes and their arrows subscribe to it.
    dragged: RwSignal<Point>,
    has_moved: StoredValue<bool>,
}

pub fn canvas(editor: Editor) -> AnyView {
    let canvas = Canvas {
        editor,
        gesture: RwSignal::default(),
        pointer: RwSignal::default(),
        dragged: RwSignal::default(),
        has_moved: StoredValue::new(false),
    };
    let Editor { viewport, checked, .. } = editor;
    Effect::new(move || viewport.element.get().into_iter().for_each(|_| editor.fit()));
    Effect::new(move || {
        let resizing = window_event_listener(leptos::ev::resize, move |_| editor.fit());
        on_cleanup(move || resizing.remove());
    });
    let names = move || checked.read().workflow.steps.iter().map(|step| step.name.clone()).collect::<Vec<_>>();
    let arrows = move || {
        let steps = &checked.read().workflow.steps;
        steps
            .iter()
            .flat_map(|later| later.after.iter().map(|earlier| (steps[*earlier].name.clone(), later.name.clone())))
            .collect::<Vec<_>>()
    };
    let obstacles = Memo::new(move |_| editor.places.read().values().copied().collect());
    let is_empty = Memo::new(move |_| editor.places.read().is_empty());
    let message = move || editor.message.get().map(|(tone, text)| notice(tone, text));
    let marquee = move || {
        let (near, far) = canvas.marquee()?;
        let place = format!("{};width:{}px;height:{}px", at(near), far.x - near.x, far.y - near.y);
        Some(view! { <div class="marquee" style=place /> })
    };
    view! {
        <div
            class="canvas"
            class:linking=move || editor.linking.read().is_some()
            node_ref=viewport.element
            tabindex="0"
            role="application"
            aria-label="Graph"
            aria-describedby="graph-keys"
            on:pointerdown=move |event| canvas.press_background(&event)
            on:pointermove=move |event| canvas.follow(&event)
            on:pointerup=move |event| canvas.release(&event)
            on:pointercancel=move |_| canvas.end_gesture()
            on:wheel=move |event| canvas.wheel(&event)
            on:keydown=move |event| keys::on_canvas(editor, &event)
            on:dragover=|event| event.prevent_default()
            on:drop=move |event| canvas.drop_from_palette(&event)
        >
            <div class="sheet" style=move || viewport.transform()>
                <svg class="edges" aria-hidden="true">
                    {arrowhead()}
                    <For each=arrows key=Clone::clone children=move |arrow| canvas.arrow(arrow, obstacles) />
                    <path class="edge drawing" d=move || canvas.arrow_being_drawn() />
                </svg>
                <For each=names key=Clone::clone children=move |name| canvas.step(name) />
                {marquee}
            </div>
            <Show when=move || is_empty.get()>
                <p class="hint">{HINT}</p>
            </Show>
        </div>
        <div class="graph-message" role="status">{message}</div>
        {palette::zoom_bar(editor)}
    }
    .into_any()
}

/// Focuses a step's box on the next frame, when the box has been drawn.
pub fn focus_step(name: String) {
    request_animation_frame(move || focus(&format!("step-{name}")));
}

pub fn focus(id: &str) {
    document()
        .get_element_by_id(id)
        .and_then(|element| element.dyn_into::<HtmlElement>().ok())
        .map(|element| element.focus());
}

impl Canvas {
    /// Tracks the position of a step's box, including any drag in progress.
    fn place_of(self, name: String) -> Memo<Point> {
        let editor = self.editor;
        Memo::new(move |last| {
            let place = editor.places.read().get(&name).copied().or(last.copied()).unwrap_or_default();
            let by = if editor.selection.read().contains(&name) { self.dragged.get() } else { Point::default() };
            Point { x: place.x + by.x, y: place.y + by.y }
        })
    }

    fn step(self, name: String) -> AnyView {
        let editor = self.editor;
        let place = self.place_of(name.clone());
        let id = format!("step-{name}");
        let name = StoredValue::new(name);
        let step = Memo::new(move |_| editor.step(&name.read_value()).unwrap_or_default());
        let problem_count = Memo::new(move |_| {
            editor
                .checked
                .read()
                .problems
                .iter()
                .filter(|problem| problem.step.as_ref() == Some(&name.read_value()))
                .count()
        });
        let is_selected = Memo::new(move |_| editor.selection.read().contains(&*name.read_value()));
        let description = move || {
            let checked = editor.checked.read();
            let earlier: Vec<_> = step
                .read()
                .after
                .iter()
                .filter_map(|earlier| Some(checked.workflow.steps.get(*earlier)?.name.clone()))
                .collect();
            (!earlier.is_empty()).then(|| format!("after {}", earlier.join(", ")))
        };
        let flag = move || {
            let problems = problem_count.get();
            (problems > 0).then(|| view! { <small class="badge bad">{count(problems, "problem")}</small> })
        };
        let reveal = move |_| {
            if self.gesture.get_untracked().is_none() {
                editor.viewport.reveal(place.get_untracked());
            }
        };
        view! {
            <div class="place" style=move || at(place.get())>
                <div
                    id=id
                    class="step"
                    class:bad=move || problem_count.get() != 0
                    tabindex="0"
                    role="button"
                    aria-label=name.get_value()
                    aria-description=description
                    aria-pressed=move || is_selected.get().to_string()
                    on:pointerdown=move |event| self.press_step(&name.get_value(), &event)
                    on:focus=reveal
                    on:keydown=move |event| keys::on_step(editor, name.get_value(), &event)
                >
                    <b><span>{name.get_value()}</span> {flag}</b>
                    {move || summary(&step.read())}
                </div>
                {editor.may_edit.then(|| view! {
                    <i class="port" title="Drag to the step that comes after this one" on:pointerdown=move |event| {
                        self.begin(Gesture::Link, &event);
                        editor.linking.set(Some(name.get_value()));
                    } />
                })}
            </div>
        }
        .into_any()
    }

    fn arrow(self, arrow: (String, String), obstacles: Memo<Vec<Point>>) -> AnyView {
        let editor = self.editor;
        let from = self.place_of(arrow.0.clone());
        let to = self.place_of(arrow.1.clone());
        let arrow = StoredValue::new(arrow);
        let path = Memo::new(move |_| route(from.get(), to.get(), &obstacles.read()));
        let is_conditional =
            move || editor.step(&arrow.read_value().1).is_some_and(|later| later.when != When::Success);
        let choose = move |event: PointerEvent| {
            event.stop_propagation();
            editor.viewport.element.get_untracked().map(|element| element.focus());
            editor.select([]);
            editor.arrow.set(Some(arrow.get_value()));
        };
        view! {
            <g class="arrow" class:chosen=move || editor.arrow.read().as_ref() == Some(&arrow.read_value())>
                <path class="edge" class:conditional=is_conditional d=path />
                <path class="grip" d=path on:pointerdown=choose />
            </g>
        }
        .into_any()
    }

    fn arrow_being_drawn(self) -> Option<String> {
        let from = self.editor.linking.get().filter(|_| self.gesture.get() == Some(Gesture::Link))?;
        let start =
            self.editor.places.read().get(&from).map(|place| Point { x: place.x + WIDTH, y: place.y + HEIGHT / 2 })?;
        Some(format!("M{} {}{}", start.x, start.y, curve(start, self.pointer.get())))
    }

    /// Returns the top left and bottom right corners of the selection rectangle, while one is being dragged.
    fn marquee(self) -> Option<(Point, Point)> {
        let Some(Gesture::Marquee { from }) = self.gesture.get() else { return None };
        let to = self.pointer.get();
        Some((Point { x: from.x.min(to.x), y: from.y.min(to.y) }, Point { x: from.x.max(to.x), y: from.y.max(to.y) }))
    }

    /// Returns the steps whose boxes touch a rectangle.
    fn steps_within(self, near: Point, far: Point) -> Vec<String> {
        let touches = |place: &Point| {
            place.x <= far.x && place.x + WIDTH >= near.x && place.y <= far.y && place.y + HEIGHT >= near.y
        };
        self.editor
            .places
            .read_untracked()
            .iter()
            .filter(|(_, place)| touches(place))
            .map(|(name, _)| name.clone())
            .collect()
    }

    fn begin(self, gesture: Gesture, event: &PointerEvent) {
        event.stop_propagation();
        if let Some(element) = self.editor.viewport.element.get_untracked().filter(|_| event.button() != 2) {
            element.set_pointer_capture(event.pointer_id()).ok();
            self.pointer.set(self.editor.viewport.point(event));
            self.has_moved.set_value(false);
            self.gesture.set(Some(gesture));
        }
    }

    fn press_background(self, event: &PointerEvent) {
        let viewport = self.editor.viewport;
        let (x, y) = viewport.inside(event);
        self.begin(
            if event.shift_key() { Gesture::Marquee { from: viewport.point(event) } } else { Gesture::Pan(x, y) },
            event,
        );
    }

    fn press_step(self, name: &str, event: &PointerEvent) {
        let editor = self.editor;
        self.begin(Gesture::Move { from: editor.viewport.point(event) }, event);
        // The focus moves before the selection changes, so that a field being typed in is saved to its own step.
        focus(&format!("step-{name}"));
        if editor.linking.read_untracked().is_some() {
            editor.finish_link(Some(name.to_owned()));
        } else if event.shift_key() || event.ctrl_key() || event.meta_key() {
            editor.toggle(name);
        } else if !editor.selection.read_untracked().contains(name) {
            editor.select([name.to_owned()]);
        }
    }

    /// Updates the current gesture for a movement of the pointer.
    fn follow(self, event: &PointerEvent) {
        let Some(gesture) = self.gesture.get_untracked() else { return };
        let viewport = self.editor.viewport;
        match gesture {
            Gesture::Pan(last_x, last_y) => {
                let (x, y) = viewport.inside(event);
                viewport.pan(x - last_x, y - last_y);
                self.has_moved.update_value(|has_moved| *has_moved |= (x, y) != (last_x, last_y));
                self.gesture.set(Some(Gesture::Pan(x, y)));
            }
            Gesture::Move { from } if self.editor.may_edit => {
                let to = viewport.point(event);
                self.dragged.set(Point { x: (to.x - from.x) / GRID * GRID, y: (to.y - from.y) / GRID * GRID });
            }
            _ => self.pointer.set(viewport.point(event)),
        }
    }

    fn release(self, event: &PointerEvent) {
        let editor = self.editor;
        let point = self.editor.viewport.point(event);
        let is_plain_click = !(event.shift_key() || event.ctrl_key() || event.meta_key());
        match self.gesture.get_untracked() {
            Some(Gesture::Move { .. }) if self.dragged.get_untracked() != Point::default() => {
                editor.move_selection(self.dragged.get_untracked())
            }
            Some(Gesture::Move { .. }) if is_plain_click && editor.selection.read_untracked().len() > 1 => {
                editor.select(self.steps_within(point, point).pop())
            }
            Some(Gesture::Link) => editor.finish_link(self.steps_within(point, point).pop()),
            Some(Gesture::Marquee { .. }) => editor
                .select(untrack(|| self.marquee()).map(|(near, far)| self.steps_within(near, far)).unwrap_or_default()),
            Some(Gesture::Pan(..)) if !self.has_moved.get_value() => {
                editor.select([]);
                editor.finish_link(None);
            }
            _ => {}
        }
        self.end_gesture();
    }

    fn end_gesture(self) {
        if self.gesture.get_untracked() == Some(Gesture::Link) {
            self.editor.linking.set(None);
        }
        self.gesture.set(None);
        self.dragged.set(Point::default());
    }

    /// Pans or zooms for a wheel event. A pinch on a touchpad arrives as a wheel event with Ctrl held.
    fn wheel(self, event: &WheelEvent) {
        event.prevent_default();
        let viewport = self.editor.viewport;
        let unit = if event.delta_mode() == WheelEvent::DOM_DELTA_PIXEL { 1.0 } else { 16.0 };
        if event.ctrl_key() || event.meta_key() {
            viewport.zoom(1.0 - (event.delta_y() * unit).clamp(-20.0, 20.0) / 100.0, Some(viewport.inside(event)));
        } else {
            viewport.pan(-event.delta_x() * unit, -event.delta_y() * unit);
        }
    }

    fn drop_from_palette(self, event: &DragEvent) {
        event.prevent_default();
        let point = self.editor.viewport.point(event);
        let drag_data = event.data_transfer().and_then(|data| data.get_data(palette::DRAG_MEDIA_TYPE).ok());
        if let Some((name, content)) = drag_data.and_then(|json| serde_json::from_str(&json).ok()) {
            let at = Point { x: (point.x - WIDTH / 2) / GRID * GRID, y: (point.y - HEIGHT / 2) / GRID * GRID };
            self.editor.change(super::Change::Add { name, content, at: Some(at) });
        }
    }
}

impl Editor {
    /// Ends the arrow that is being drawn, at `later` or nowhere.
    pub(super) fn finish_link(self, later: Option<String>) {
        let Some(earlier) = self.linking.write().take() else { return };
        self.message.set(None);
        if let Some(later) = later.filter(|later| *later != earlier) {
            self.edit(Edit::Connect { earlier, later });
        }
    }

    pub(super) fn delete_selection(self) {
        let steps = Vec::from_iter(self.selection.get_untracked());
        if let Some((earlier, later)) = self.arrow.write().take() {
            self.edit(Edit::Disconnect { earlier, later });
        } else if !steps.is_empty() {
            self.edit(Edit::Remove { steps });
        }
        // The focused element is about to be removed, so the canvas takes the focus.
        self.viewport.element.get_untracked().map(|element| element.focus());
    }
}
