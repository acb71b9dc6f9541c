//! Ctrl-Z. Children have sessions of their own, so the terminal does not stop them with us.

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, Weak};

use signal_hook::consts::SIGTSTP;

use super::locked;
use super::supervisor::Request;

/// The sockets of the supervisors whose programs are running.
static RUNNING: Mutex<Vec<Weak<UnixStream>>> = Mutex::new(Vec::new());

/// From now on this supervisor's program is suspended and continued with us.
pub(super) fn enrol(control: &Arc<UnixStream>) {
    let mut running = locked(&RUNNING);
    running.retain(|other| other.strong_count() > 0);
    running.push(Arc::downgrade(control));
}

pub(super) fn listen() -> std::io::Result<()> {
    let mut signals = signal_hook::iterator::Signals::new([SIGTSTP])?;
    std::thread::spawn(move || {
        for _ in signals.forever() {
            // Held throughout, so that no program starts in between.
            let running = locked(&RUNNING);
            let ask = |request: Request| {
                for control in running.iter().filter_map(Weak::upgrade) {
                    let _ = (&*control).write_all(&[request as u8]);
                }
            };
            ask(Request::Pause);
            let _ = signal_hook::low_level::emulate_default_handler(SIGTSTP);
            ask(Request::Continue);
        }
    });
    Ok(())
}
