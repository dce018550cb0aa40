mod scenarios;
mod simulation;
mod world;
