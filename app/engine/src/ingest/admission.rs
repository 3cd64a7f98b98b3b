//! Bounds how many large updates are decoded and not yet applied.
//!
//! Decoded, an update takes many times the room of its frames. So when the engine is busy, frames wait as they came.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// What 5,000 hosts send while the engine derives for one turn.
const MOST_ADMITTED: usize = 192;

pub struct AdmissionQueue(Arc<Semaphore>);

/// Holds one place until it is dropped.
#[derive(Debug)]
pub struct Admission {
    pub waited: Duration,
    _place: Option<OwnedSemaphorePermit>,
}

impl Default for AdmissionQueue {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(MOST_ADMITTED)))
    }
}

impl AdmissionQueue {
    /// First come, first served.
    pub async fn admit(&self) -> Admission {
        let asked = Instant::now();
        let place = self.0.clone().acquire_owned().await.ok();
        Admission { waited: asked.elapsed(), _place: place }
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::task::{Context, Poll, Waker};

    use super::*;

    #[test]
    fn past_the_limit_the_first_to_wait_gets_the_next_place() {
        let (queue, context) = (AdmissionQueue::default(), &mut Context::from_waker(Waker::noop()));
        let mut admitted = Vec::from_iter((0..MOST_ADMITTED).map(|_| pin!(queue.admit()).poll(context)));
        assert!(admitted.iter().all(Poll::is_ready));
        let (mut first, mut second) = (pin!(queue.admit()), pin!(queue.admit()));
        assert!(first.as_mut().poll(context).is_pending() && second.as_mut().poll(context).is_pending());
        admitted.pop();
        assert!(second.poll(context).is_pending() && first.poll(context).is_ready());
    }
}
