//! Handles Ctrl-C. The first one stops the run in order. A second one exits at once, and the supervisors then end the
//! children.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGTSTP};

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// The error that unwinds a run after a signal.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

/// Turns SIGINT, SIGTERM and SIGHUP into [`Interrupted`] errors, and passes Ctrl-Z on to children.
pub fn listen_for_interrupts() -> std::io::Result<()> {
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        // `nohup` ignores SIGHUP so that a run outlives the terminal.
        if signal == SIGHUP && is_ignored(signal) {
            continue;
        }
        signal_hook::flag::register_conditional_shutdown(signal, 130, INTERRUPTED.clone())?;
        signal_hook::flag::register(signal, INTERRUPTED.clone())?;
    }
    if is_ignored(SIGTSTP) { Ok(()) } else { super::suspend::listen() }
}

#[expect(unsafe_code, reason = "no safe call reads a signal's disposition")]
fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and a null new action only reads the current one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Makes this process stop as it would after a signal.
pub fn interrupt() {
    INTERRUPTED.store(true, Ordering::Relaxed);
}

/// Fails once a signal has come.
pub fn check_interrupt() -> Result<(), Interrupted> {
    if INTERRUPTED.load(Ordering::Relaxed) { Err(Interrupted) } else { Ok(()) }
}

/// Sleeps, and fails as soon as a signal comes.
pub fn sleep(time: Duration) -> Result<(), Interrupted> {
    let start = Instant::now();
    while let Some(left) = time.checked_sub(start.elapsed()) {
        check_interrupt()?;
        std::thread::sleep(left.min(Duration::from_millis(50)));
    }
    Ok(())
}
