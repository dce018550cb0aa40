//! The pages and their forms, as a browser without scripts uses them.

mod access;
mod automation;
mod certificates;
mod changes;
mod executions;
mod fleet;
mod machines;
mod owners;
mod system;
mod workflows;
