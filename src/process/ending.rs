//! The ways in which a program can end.

/// How a program ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Exited(i32),
    Signalled(i32),
    TimedOut,
    /// It gave its result but did not exit, so we ended it.
    Stopped,
}

impl Ending {
    /// `EX_TEMPFAIL`: the exit status by which a program says that the fault is not the candidate's.
    pub const TRY_AGAIN: Self = Self::Exited(75);

    /// Whether a signal that a shutdown sends ended it. A shell reports such an end of its child as 128 plus the
    /// signal.
    pub(super) fn may_be_shutdown(self) -> bool {
        let signals = [libc::SIGHUP, libc::SIGINT, libc::SIGKILL, libc::SIGTERM];
        signals.iter().any(|&signal| [Self::Signalled(signal), Self::Exited(128 + signal)].contains(&self))
    }
}
