//! Positions a graph's boxes and routes the arrows between them. Time flows from left to right.

pub use thenward_model::executions::workflow::Point;
use thenward_model::executions::workflow::{Layout, Step};

/// The width of a box, in pixels. This and `HEIGHT` must match the stylesheet.
pub const WIDTH: i32 = 216;
pub const HEIGHT: i32 = 104;
const GAP: Point = Point { x: 64, y: 32 };
const MARGIN: i32 = 24;

/// Returns each step's position: the one in `layout`, or else the first free place at or below its automatic position.
pub fn arrange(steps: &[Step], layout: &Layout) -> Vec<Point> {
    let mut taken: Vec<_> = steps.iter().filter_map(|step| layout.get(&step.name).copied()).collect();
    let place = |(step, mut place): (&Step, Point)| {
        layout.get(&step.name).copied().unwrap_or_else(|| {
            while taken
                .iter()
                .any(|other| (other.x - place.x).abs() < WIDTH + MARGIN && (other.y - place.y).abs() < HEIGHT + MARGIN)
            {
                place.y += HEIGHT + GAP.y;
            }
            taken.push(place);
            place
        })
    };
    steps.iter().zip(tidy(steps)).map(place).collect()
}

/// Lays out steps automatically. Each goes one column past its last dependency, as level with its dependencies as room
/// allows.
fn tidy(steps: &[Step]) -> Vec<Point> {
    let columns = columns(steps);
    let mut places = vec![Point::default(); steps.len()];
    for column in 0..=columns.iter().copied().max().unwrap_or(0) {
        let preferred_y = |step: usize| {
            let earlier = steps[step].after.iter().filter(|earlier| columns[**earlier] < column);
            let heights: Vec<_> = earlier.map(|earlier| places[*earlier].y).collect();
            heights.iter().sum::<i32>() / heights.len().max(1) as i32
        };
        let mut members: Vec<_> =
            (0..steps.len()).filter(|step| columns[*step] == column).map(|step| (preferred_y(step), step)).collect();
        members.sort_unstable();
        let mut lowest = i32::MIN;
        let mut pushed = 0;
        for (preferred_y, step) in &members {
            let y = lowest.max(*preferred_y);
            places[*step] = Point { x: MARGIN + column * (WIDTH + GAP.x), y };
            lowest = y + HEIGHT + GAP.y;
            pushed = pushed + y - preferred_y;
        }
        // Crowded boxes spread both up and down from their preferred positions.
        for (_, step) in &members {
            places[*step].y -= pushed / members.len() as i32;
        }
    }
    let top = places.iter().map(|place| place.y).min().unwrap_or(0);
    places.iter().map(|place| Point { x: place.x, y: place.y - top + MARGIN }).collect()
}

/// Returns the inline style that puts a box at `place`.
pub fn at(place: Point) -> String {
    format!("transform:translate({}px,{}px)", place.x, place.y)
}

/// Returns the top left and bottom right corners of the sheet that holds these boxes.
pub fn bounds(places: &[Point]) -> (Point, Point) {
    let xs = places.iter().map(|place| place.x);
    let ys = places.iter().map(|place| place.y);
    let near = Point { x: xs.clone().min().unwrap_or(0) - MARGIN, y: ys.clone().min().unwrap_or(0) - MARGIN };
    (near, Point { x: xs.max().unwrap_or(0) + WIDTH + MARGIN, y: ys.max().unwrap_or(0) + HEIGHT + MARGIN })
}

/// Returns an SVG path from one box to another, passing below the boxes that are in its way.
pub fn route(from: Point, to: Point, places: &[Point]) -> String {
    let start = Point { x: from.x + WIDTH, y: from.y + HEIGHT / 2 };
    let end = Point { x: to.x, y: to.y + HEIGHT / 2 };
    let is_in_the_way = |place: &&Point| {
        let level = start.y + (end.y - start.y) * (place.x + WIDTH / 2 - start.x) / (end.x - start.x).max(1);
        place.x > start.x
            && place.x + WIDTH < end.x
            && (place.y - GAP.y / 2..place.y + HEIGHT + GAP.y / 2).contains(&level)
    };
    match places.iter().filter(is_in_the_way).map(|place| place.y + HEIGHT + GAP.y / 2).max() {
        None => format!("M{} {}{}", start.x, start.y, curve(start, end)),
        Some(y) => {
            let leave = Point { x: start.x + GAP.x, y };
            let rejoin = Point { x: end.x - GAP.x, y };
            format!("M{} {}{}H{}{}", start.x, start.y, curve(start, leave), rejoin.x, curve(rejoin, end))
        }
    }
}

/// Returns an SVG curve segment that is horizontal at both ends.
pub fn curve(from: Point, to: Point) -> String {
    let reach = ((to.x - from.x).abs() / 2).max(GAP.x * 5 / 8);
    format!("C{} {} {} {} {} {}", from.x + reach, from.y, to.x - reach, to.y, to.x, to.y)
}

/// Returns each step's column. A file being edited may have a cycle, whose closing edge is ignored.
fn columns(steps: &[Step]) -> Vec<i32> {
    fn column(steps: &[Step], known: &mut [Option<i32>], step: usize) -> i32 {
        if let Some(column) = known[step] {
            return column;
        }
        known[step] = Some(-1);
        let found = steps[step].after.iter().map(|earlier| column(steps, known, *earlier) + 1).max().unwrap_or(0);
        *known[step].insert(found)
    }
    let mut known = vec![None; steps.len()];
    (0..steps.len()).map(|step| column(steps, &mut known, step)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn graph(after: &[&[usize]]) -> Vec<Step> {
        after.iter().map(|after| Step { after: after.to_vec(), ..Step::default() }).collect()
    }

    #[test]
    fn a_diamond_is_symmetric_and_its_boxes_do_not_touch() {
        let places = tidy(&graph(&[&[], &[0], &[0], &[1, 2]]));
        assert_eq!((places[0].y, places[0].y * 2), (places[3].y, places[1].y + places[2].y));
        assert!(places[2].y - places[1].y > HEIGHT && places[3].x > places[1].x + WIDTH);
    }

    #[test]
    fn a_cycle_is_still_laid_out() {
        let places = tidy(&graph(&[&[1], &[0], &[2]]));
        assert!(places[0] != places[1] && places[1] != places[2] && places[0] != places[2]);
    }

    #[test]
    fn an_arrow_goes_round_a_box_in_its_way() {
        let places = tidy(&graph(&[&[], &[0], &[0, 1]]));
        assert!(route(places[0], places[2], &places).contains('H'));
        assert!(!route(places[0], places[1], &places).contains('H'));
    }
}
