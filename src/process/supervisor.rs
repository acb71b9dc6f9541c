//! The small process that stands between us and each program, and leaves none of its descendants alive.
//!
//! It is this binary under another name. It adopts orphans, so `setsid` and double forks do not escape
//! it, and it watches a socket to us, which the kernel closes even when we get SIGKILL.

use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use rustix::process::{Pid, Signal, WaitOptions, WaitStatus};
use serde::{Deserialize, Serialize};

use super::{Ending, SandboxPaths};

/// The supervisor's `argv[0]`. It differs from ours, so that a `killall metaharness` leaves it alive to clean up.
pub(super) const NAME: &str = "mh-supervisor";
/// How long descendants may go on after the program has exited, to flush a pipeline.
const FLUSH_TIME: Duration = Duration::from_millis(200);
/// The time between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);
/// The same for a program that must give something back to another machine.
const LONG_GRACE: Duration = Duration::from_secs(60);

/// How the program ended.
#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    NotStarted(String),
    Exited { code: i32, seconds: f64 },
    Signalled { signal: i32, seconds: f64 },
}

/// One byte from us to the supervisor.
#[derive(Clone, Copy)]
pub(super) enum Request {
    Stop,
    Pause,
    Continue,
    StopSlowly,
}

/// One line from the supervisor to us.
#[derive(Serialize, Deserialize)]
enum Message {
    Started(i32),
    /// `asked` says that the program was still running when we asked to stop it.
    Ended {
        report: Report,
        asked: bool,
    },
}

pub(super) fn arguments(
    folder: &Path,
    sandbox_paths: Option<&SandboxPaths>,
    argv: &[OsString],
) -> Vec<OsString> {
    let sandbox_paths = sandbox_paths.map(SandboxPaths::to_arguments).unwrap_or_default();
    [vec![folder.into()], sandbox_paths, vec!["--".into()], argv.to_vec()].concat()
}

/// Reads the supervisor's messages. `stopped` is the ending for a program that we asked to stop.
pub(super) fn read_reports(messages: &[u8], stopped: Option<Ending>) -> (Report, Option<Ending>) {
    let mut group = None;
    for message in serde_json::Deserializer::from_slice(messages).into_iter().flatten() {
        match message {
            Message::Started(pid) => group = Pid::from_raw(pid),
            Message::Ended { report, asked } => return (report, stopped.filter(|_| asked)),
        }
    }
    // The supervisor itself was killed, so the program's process group is all that we can still end.
    if let Some(group) = group {
        let _ = rustix::process::kill_process_group(group, Signal::KILL);
    }
    (Report::Signalled { signal: Signal::KILL.as_raw(), seconds: 0.0 }, stopped)
}

/// Sends the program's stdin over the socket, because the supervisor's own stdin is that socket.
pub(super) fn send_descriptor(socket: &UnixStream, descriptor: &impl AsFd) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut extra = SendAncillaryBuffer::new(&mut space);
    let descriptors = [descriptor.as_fd()];
    extra.push(SendAncillaryMessage::ScmRights(&descriptors));
    rustix::net::sendmsg(socket, &[IoSlice::new(b".")], &mut extra, SendFlags::empty())?;
    Ok(())
}

fn receive_descriptor(socket: &UnixStream) -> io::Result<OwnedFd> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut extra = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut extra, RecvFlags::empty())?;
    let received = extra.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    // The copy is closed on exec, so the program has it only as its stdin.
    received.ok_or(io::ErrorKind::NotFound)?.try_clone()
}

/// Becomes a supervisor, never to return, if this process was started as one.
pub fn supervise_if_asked() {
    let mut arguments = std::env::args_os();
    if arguments.next().is_none_or(|name| name != NAME) {
        return;
    }
    let Ok(control) = io::stdin().as_fd().try_clone_to_owned().map(UnixStream::from) else {
        std::process::exit(1)
    };
    let send = |message: &Message| (&control).write_all(&serde_json::to_vec(message)?);
    let ended = start(arguments, &control).and_then(|child| {
        let _ = send(&Message::Started(child.as_raw_nonzero().get()));
        Ok(Supervisor::start(child, control.try_clone()?).finish())
    });
    let _ = send(&ended.unwrap_or_else(|error| Message::Ended {
        report: Report::NotStarted(error.to_string()),
        asked: false,
    }));
    std::process::exit(0);
}

#[expect(unsafe_code, reason = "std has no stable way to start a child in a new session")]
fn start(mut arguments: impl Iterator<Item = OsString>, control: &UnixStream) -> io::Result<Pid> {
    let stdin = receive_descriptor(control)?;
    let folder = PathBuf::from(arguments.next().unwrap_or_default());
    if let Some(sandbox_paths) =
        SandboxPaths::from_arguments(arguments.by_ref().take_while(|word| word != "--"))
    {
        enter_sandbox(&sandbox_paths)?;
    }
    #[cfg(target_os = "linux")]
    {
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        rustix::thread::set_name(c"mh-supervisor")?;
    }
    // Only the closing of the socket may end a supervisor, so these signals get a handler that does nothing. The
    // program would inherit SIG_IGN, but it does not inherit a handler.
    for signal in signal_hook::consts::TERM_SIGNALS.iter().chain(&[signal_hook::consts::SIGHUP]) {
        signal_hook::flag::register(*signal, std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false)))?;
    }
    let mut command = Command::new(arguments.next().unwrap_or_default());
    command.args(arguments).current_dir(folder).stdin(stdin);
    // SAFETY: the closure makes only system calls, and this process has one thread.
    unsafe {
        command.pre_exec(|| {
            rustix::process::setsid()?;
            #[cfg(target_os = "linux")]
            rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
            Ok(())
        });
    }
    Ok(Pid::from_child(&command.spawn()?))
}

/// Confines this process, which must have one thread, and all that it starts.
#[cfg(target_os = "linux")]
fn enter_sandbox(sandbox_paths: &SandboxPaths) -> io::Result<()> {
    super::namespace::enter(sandbox_paths)
}

#[cfg(not(target_os = "linux"))]
fn enter_sandbox(_: &SandboxPaths) -> io::Result<()> {
    Err(io::Error::other("the sandbox needs Linux"))
}

enum Event {
    ProgramEnded(WaitStatus),
    AllDead,
    Asked(Request),
    ParentDied,
}

struct Supervisor {
    program: Pid,
    events: Receiver<Event>,
    started: Instant,
    paused: Option<Instant>,
    report: Option<Report>,
    all_dead: bool,
    parent_died: bool,
    stop_asked: bool,
    grace: Duration,
}

impl Supervisor {
    fn start(program: Pid, mut control: UnixStream) -> Self {
        let started = Instant::now();
        let (from_reaper, events) = mpsc::channel();
        let from_parent = from_reaper.clone();
        std::thread::spawn(move || {
            loop {
                match rustix::process::wait(WaitOptions::empty()) {
                    Ok(Some((pid, status))) if pid == program => {
                        let _ = from_reaper.send(Event::ProgramEnded(status));
                    }
                    Ok(_) | Err(rustix::io::Errno::INTR) => {}
                    Err(_) => return from_reaper.send(Event::AllDead),
                }
            }
        });
        std::thread::spawn(move || {
            let mut byte = [0];
            while control.read_exact(&mut byte).is_ok() {
                let request = [Request::Pause, Request::Continue, Request::StopSlowly]
                    .into_iter()
                    .find(|&it| it as u8 == byte[0]);
                let _ = from_parent.send(Event::Asked(request.unwrap_or(Request::Stop)));
            }
            from_parent.send(Event::ParentDied)
        });
        Self {
            program,
            events,
            started,
            paused: None,
            report: None,
            all_dead: false,
            parent_died: false,
            stop_asked: false,
            grace: GRACE,
        }
    }

    fn wait(&mut self, time: Duration, until: fn(&Self) -> bool) {
        let start = Instant::now();
        while !until(self) {
            match self.events.recv_timeout(time.saturating_sub(start.elapsed())) {
                Ok(Event::ProgramEnded(status)) => {
                    let seconds = self.started.elapsed().as_secs_f64();
                    self.report = Some(match status.exit_status() {
                        Some(code) => Report::Exited { code, seconds },
                        None => {
                            Report::Signalled { signal: status.terminating_signal().unwrap_or(0), seconds }
                        }
                    });
                }
                Ok(Event::AllDead) => self.all_dead = true,
                Ok(Event::Asked(Request::Stop)) => self.stop_asked = true,
                Ok(Event::Asked(Request::StopSlowly)) => {
                    self.stop_asked = true;
                    self.grace = LONG_GRACE;
                }
                Ok(Event::Asked(Request::Pause)) => {
                    self.paused = Some(Instant::now());
                    self.signal_all(Signal::STOP);
                }
                Ok(Event::Asked(Request::Continue)) => {
                    // The pause does not count towards the program's running time.
                    self.started += self.paused.take().map(|since| since.elapsed()).unwrap_or_default();
                    self.signal_all(Signal::CONT);
                }
                Ok(Event::ParentDied) => self.parent_died = true,
                Err(_) => return,
            }
        }
    }

    fn finish(mut self) -> Message {
        self.wait(Duration::MAX, |supervisor| {
            supervisor.report.is_some() || supervisor.stop_asked || supervisor.parent_died
        });
        let asked = self.report.is_none();
        let over = |supervisor: &Self| supervisor.all_dead || supervisor.parent_died;
        if !asked {
            self.wait(FLUSH_TIME, over);
        }
        if !over(&self) {
            self.signal_all(Signal::TERM);
            // Processes that remain after a normal exit have no work to save, so they get less time.
            self.wait(if asked { self.grace } else { FLUSH_TIME }, over);
        }
        // The signal is repeated, because the processes may fork in the meantime. The loop is bounded, because a
        // setuid program cannot be killed.
        for _ in 0..500 {
            if self.all_dead {
                break;
            }
            self.signal_all(Signal::KILL);
            self.wait(Duration::from_millis(20), |supervisor| supervisor.all_dead);
        }
        // Only Linux lets us adopt orphans. Elsewhere they can be found only through their process group.
        #[cfg(not(target_os = "linux"))]
        self.signal_all(Signal::KILL);
        let unkillable = Report::Signalled {
            signal: Signal::KILL.as_raw(),
            seconds: self.started.elapsed().as_secs_f64(),
        };
        Message::Ended { report: self.report.unwrap_or(unkillable), asked }
    }

    fn signal_all(&self, signal: Signal) {
        let others = descendants();
        let _ = rustix::process::kill_process_group(self.program, signal);
        for pid in others.into_iter().filter(|&pid| rustix::process::getpgid(Some(pid)) != Ok(self.program)) {
            let _ = rustix::process::kill_process(pid, signal);
        }
    }
}

/// This process's descendants, read from `/proc`. The list is empty on a system without `/proc`.
fn descendants() -> Vec<Pid> {
    let parent_and_pid = |entry: io::Result<std::fs::DirEntry>| {
        let entry = entry.ok()?;
        let pid: i32 = entry.file_name().to_str()?.parse().ok()?;
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        // The program's name comes before the last `)`, and may hold any character.
        let parent: i32 =
            String::from_utf8_lossy(&stat).rsplit_once(')')?.1.split_whitespace().nth(1)?.parse().ok()?;
        Some((parent, pid))
    };
    let mut links: Vec<(i32, i32)> =
        std::fs::read_dir("/proc").into_iter().flatten().filter_map(parent_and_pid).collect();
    let mut pids = vec![std::process::id() as i32];
    let mut next = 0;
    while let Some(&parent) = pids.get(next) {
        pids.extend(links.extract_if(.., |link| link.0 == parent).map(|link| link.1));
        next += 1;
    }
    pids.into_iter().skip(1).filter_map(Pid::from_raw).collect()
}
