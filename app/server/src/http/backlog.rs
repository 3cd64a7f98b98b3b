//! How long a probe's frames may have lain in its socket while the app did other things.

use std::time::{Duration, Instant};

/// Grows while the connection is not listening, and shrinks while it has to wait for a frame.
pub struct Backlog {
    held: Duration,
    since: Instant,
    has_read: bool,
}

impl Backlog {
    /// A probe sends nothing before the app has agreed to the connection.
    pub fn agreed_at(now: Instant) -> Self {
        Self { held: Duration::ZERO, since: now, has_read: false }
    }

    /// The connection has not listened since its last frame, or since the last call.
    pub fn hold_until(&mut self, now: Instant) {
        self.held += now - std::mem::replace(&mut self.since, now);
    }

    pub fn end_listening(&mut self, now: Instant) {
        let waited = now - std::mem::replace(&mut self.since, now);
        // The first frame follows the agreement at once, so to wait for it only shows that one side is busy.
        self.held = if self.has_read { self.held.saturating_sub(waited) } else { self.held + waited };
    }

    /// For the frame that has just been read.
    pub fn held_ms(&mut self) -> u32 {
        self.has_read = true;
        self.held.as_millis().try_into().unwrap_or(u32::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_the_time_not_listened_that_has_not_been_made_up_for() {
        let start = Instant::now();
        let mut backlog = Backlog::agreed_at(start);
        let held = [(1, 4), (14, 14), (14, 17), (17, 60)].map(|(began, ended)| {
            backlog.hold_until(start + Duration::from_secs(began));
            backlog.end_listening(start + Duration::from_secs(ended));
            backlog.held_ms()
        });
        assert_eq!(held, [4_000, 14_000, 11_000, 0]);
    }
}
