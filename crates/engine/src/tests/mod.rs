mod recovery;
mod rolling;
mod scenarios;
mod simulation;
mod steps;
mod world;
