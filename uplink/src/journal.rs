//! Logs each trouble once, however many uplinks meet it and however often they retry.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::AppUrl;

const REPEAT_AFTER: Duration = Duration::from_secs(300);
const MOST_REMEMBERED: usize = 32;

#[derive(Debug, Default)]
pub(crate) struct Journal(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    /// Whether the log's last word is that the app was reached.
    said_connected: bool,
    warnings: HashMap<String, Instant>,
}

impl Journal {
    pub fn connected(&self, app: &AppUrl) {
        if !std::mem::replace(&mut self.0.lock().said_connected, true) {
            tracing::info!("reporting to the app at {app}");
        }
    }

    pub fn disconnected(&self, message: String) {
        if self.warn(message + "; retrying") {
            self.0.lock().said_connected = false;
        }
    }

    /// Returns whether the message was news.
    pub fn warn(&self, message: String) -> bool {
        let warnings = &mut self.0.lock().warnings;
        warnings.retain(|_, at| at.elapsed() < REPEAT_AFTER);
        if warnings.contains_key(&message) || warnings.len() >= MOST_REMEMBERED {
            tracing::debug!("{message}");
            return false;
        }
        tracing::warn!("{message}");
        warnings.insert(message, Instant::now());
        true
    }
}
