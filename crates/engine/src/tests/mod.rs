//! Tests of the engine, which run whole executions against the in-memory driver in `world`.

mod invariants;
mod recovery;
mod rolling;
mod scenarios;
mod simulation;
mod steps;
mod world;
