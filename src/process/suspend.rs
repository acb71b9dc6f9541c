//! Handles Ctrl-Z. Children have sessions of their own, so the terminal does not suspend them along with us.

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use signal_hook::consts::SIGTSTP;

use super::locked;
use super::supervisor::Request;

/// The sockets of the supervisors whose programs are running.
static RUNNING: Mutex<Vec<Weak<UnixStream>>> = Mutex::new(Vec::new());
/// How long we have been suspended in all. It stays locked during a pause, so that nobody reads it before that pause
/// is added.
static PAUSED: Mutex<Duration> = Mutex::new(Duration::ZERO);

/// The time on a clock that stands still while we are suspended.
pub fn working_time() -> Instant {
    let paused = locked(&PAUSED);
    Instant::now() - *paused
}

/// Registers a supervisor, so that its program is suspended and continued along with us.
pub(super) fn register(control: &Arc<UnixStream>) {
    let mut running = locked(&RUNNING);
    running.retain(|other| other.strong_count() > 0);
    running.push(Arc::downgrade(control));
}

pub(super) fn listen() -> std::io::Result<()> {
    let mut signals = signal_hook::iterator::Signals::new([SIGTSTP])?;
    std::thread::spawn(move || {
        for _ in signals.forever() {
            // The locks are held for the whole pause, so that no program starts during it.
            let running = locked(&RUNNING);
            let mut paused = locked(&PAUSED);
            let since = Instant::now();
            let ask = |request: Request| {
                for control in running.iter().filter_map(Weak::upgrade) {
                    let _ = (&*control).write_all(&[request as u8]);
                }
            };
            ask(Request::Pause);
            stop_by_default();
            ask(Request::Continue);
            *paused += since.elapsed();
        }
    });
    Ok(())
}

/// Suspends this process through the default action of SIGTSTP. Unlike SIGSTOP, that does nothing if there is no
/// shell to continue us.
#[expect(unsafe_code, reason = "no safe call sets a handler aside")]
fn stop_by_default() {
    // SAFETY: all zeroes is a valid `sigaction` and means the default, and the handler is put back as it was.
    unsafe {
        let default: libc::sigaction = std::mem::zeroed();
        let mut handler: libc::sigaction = std::mem::zeroed();
        libc::sigaction(SIGTSTP, &default, &mut handler);
        libc::raise(SIGTSTP);
        libc::sigaction(SIGTSTP, &handler, std::ptr::null_mut());
    }
}
