//! The app: joins reports into one graph and serves it.

mod api;
pub mod engine;
pub mod findings;
pub mod graph;
pub mod ingest;
pub mod query;
pub mod schema;
pub mod views;

pub use api::{App, Asset, Config, Role, openapi};
