//! Finds the cycles among steps.

use crate::executions::workflow::Step;

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    NotYet,
    OnPath,
    Done,
}

/// One cycle for each edge that closes one, as positions: each step waits for the next, and the last for the first.
pub fn cycles(steps: &[Step]) -> Vec<Vec<usize>> {
    let mut search = Search { steps, visits: vec![Visit::NotYet; steps.len()], path: Vec::new(), cycles: Vec::new() };
    for step in 0..steps.len() {
        search.visit(step);
    }
    search.cycles
}

/// As in “a after b after a”.
pub fn describe(steps: &[Step], cycle: &[usize]) -> String {
    cycle.iter().chain(&cycle[..1]).map(|step| steps[*step].name.as_str()).collect::<Vec<_>>().join(" after ")
}

/// The shortest chain from `from` to `to` in which each step waits for the next.
pub fn path(steps: &[Step], from: usize, to: usize) -> Option<Vec<usize>> {
    let mut chains = std::collections::VecDeque::from([vec![from]]);
    let mut seen = vec![false; steps.len()];
    while let Some(chain) = chains.pop_front() {
        let last = chain[chain.len() - 1];
        if last == to {
            return Some(chain);
        }
        let unseen = steps[last].after.iter().filter(|earlier| !std::mem::replace(&mut seen[**earlier], true));
        chains.extend(unseen.map(|earlier| [&chain[..], &[*earlier]].concat()));
    }
    None
}

struct Search<'a> {
    steps: &'a [Step],
    visits: Vec<Visit>,
    path: Vec<usize>,
    cycles: Vec<Vec<usize>>,
}

impl Search<'_> {
    /// A dense tangle has thousands of cycles, and the first few say all that is useful.
    const ENOUGH: usize = 20;

    fn visit(&mut self, step: usize) {
        match self.visits[step] {
            Visit::OnPath if self.cycles.len() < Self::ENOUGH => {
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
