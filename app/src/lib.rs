//! The app: joins reports into one graph and serves it.

pub mod query;
pub mod schema;
