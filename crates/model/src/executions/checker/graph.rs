//! Finds cycles and paths in the dependencies between a workflow's steps.

use crate::executions::workflow::Step;

/// How far the search has got with one step.
#[derive(Clone, Copy, PartialEq)]
enum Visit {
    NotYet,
    OnPath,
    Done,
}

/// Returns one cycle for each dependency that closes one, up to a limit. A cycle is a list of step indices, in which
/// each step waits for the next and the last waits for the first.
pub fn cycles(steps: &[Step]) -> Vec<Vec<usize>> {
    let mut search = Search { steps, visits: vec![Visit::NotYet; steps.len()], path: Vec::new(), cycles: Vec::new() };
    for step in 0..steps.len() {
        search.visit(step);
    }
    search.cycles
}

/// Writes a cycle with its steps' names, such as “a after b after a”.
pub fn describe(steps: &[Step], cycle: &[usize]) -> String {
    cycle.iter().chain(&cycle[..1]).map(|step| steps[*step].name.as_str()).collect::<Vec<_>>().join(" after ")
}

/// Returns the shortest chain of steps from `from` to `to` in which each step waits for the next.
pub fn path(steps: &[Step], from: usize, to: usize) -> Option<Vec<usize>> {
    let mut chains = std::collections::VecDeque::from([vec![from]]);
    let mut seen = vec![false; steps.len()];
    while let Some(chain) = chains.pop_front() {
        let last = chain[chain.len() - 1];
        if last == to {
            return Some(chain);
        }
        for &earlier in &steps[last].after {
            if !seen[earlier] {
                seen[earlier] = true;
                chains.push_back([&chain[..], &[earlier]].concat());
            }
        }
    }
    None
}

/// The state of a depth-first search for cycles.
struct Search<'a> {
    steps: &'a [Step],
    visits: Vec<Visit>,
    /// The steps that are being visited, each of which waits for the next.
    path: Vec<usize>,
    cycles: Vec<Vec<usize>>,
}

impl Search<'_> {
    /// The most cycles that are reported. A dense graph has thousands, and the first few say all that is useful.
    const MAX_CYCLES: usize = 20;

    fn visit(&mut self, step: usize) {
        match self.visits[step] {
            Visit::OnPath if self.cycles.len() < Self::MAX_CYCLES => {
                self.cycles.push(self.path.iter().copied().skip_while(|earlier| *earlier != step).collect());
            }
            Visit::OnPath | Visit::Done => {}
            Visit::NotYet => {
                self.visits[step] = Visit::OnPath;
                self.path.push(step);
                for earlier in &self.steps[step].after {
                    self.visit(*earlier);
                }
                self.path.pop();
                self.visits[step] = Visit::Done;
            }
        }
    }
}
