//! Says that work goes on, to someone who is watching.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

/// After a second, shows on standard error how long `work` has taken, and wipes that when it ends.
pub async fn shown<T>(work: impl Future<Output = T>) -> T {
    let (started, mut work, mut written) = (Instant::now(), std::pin::pin!(work), false);
    loop {
        match tokio::time::timeout(Duration::from_secs(1), &mut work).await {
            Ok(done) => {
                if written {
                    eprint!("\r\x1b[K");
                }
                return done;
            }
            Err(_) if std::io::stderr().is_terminal() => {
                eprint!("\rWaiting for the app: {} s", started.elapsed().as_secs());
                written = true;
            }
            Err(_) => {}
        }
    }
}
