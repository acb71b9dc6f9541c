//! Runs one program under a supervisor, feeding its input and reading its output until it ends.

use std::ffi::{OsStr, OsString};
use std::io::{ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::capture::{CUT_MARK, Capture, Lines};
use super::supervisor::{self, Report, Request};
use super::{Ending, Interrupted, SandboxPaths, check_interrupt, clip, sleep};

/// How long a program may keep running after it has given its result.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long to wait for a signal of our own after a program was ended by one. A machine that shuts down signals its
/// processes one by one, and a program that was signalled before us must not be scored.
pub const SHUTDOWN_LAG: Duration = Duration::from_millis(500);
/// These would point a child's git at the user's repository, as they do inside a git hook.
const GIT_VARIABLES: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"];

/// A program to run.
pub struct Job {
    argv: Vec<OsString>,
    folder: PathBuf,
    timeout: Duration,
    env: Vec<(OsString, OsString)>,
    removed_env: Vec<OsString>,
    stdin: Vec<u8>,
    sandbox_paths: Option<SandboxPaths>,
    stop_request: Request,
    heeds_interrupt: bool,
}

/// The ending and the output of a program. All of its descendants are dead.
#[derive(Debug)]
pub struct Finished {
    pub ending: Ending,
    /// Long output is cut down to its head and its tail.
    pub stdout: String,
    pub stderr: String,
    pub seconds: f64,
    /// How a stage of a pipeline failed, if the program was a watched command line that succeeded nevertheless.
    pub failed_stage: Option<String>,
}

/// What a line of output means for the deadline.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum DeadlineChange {
    /// The deadline stays as it is.
    Same,
    /// A unit of work is done: the next one gets the full time.
    Renew,
    /// The result is complete: the program gets a moment to exit.
    Done,
    /// The program is ended now. What it has printed is still read.
    Stop,
}

impl DeadlineChange {
    /// Changes the time that is `left`, and how the program will have ended if that runs out.
    fn apply(self, timeout: Duration, left: &mut Duration, at_deadline: &mut Ending) {
        let is_at_work = *at_deadline == Ending::TimedOut;
        match self {
            Self::Renew if is_at_work => *left = timeout,
            Self::Done if is_at_work => {
                *left = EXIT_TIMEOUT;
                *at_deadline = Ending::Stopped;
            }
            Self::Stop => {
                *left = Duration::ZERO;
                *at_deadline = Ending::Stopped;
            }
            Self::Same | Self::Renew | Self::Done => {}
        }
    }
}

/// Follows a program's standard output as it comes.
pub trait Listener {
    /// Takes one line, without its end.
    fn line(&mut self, line: &[u8]) -> Result<DeadlineChange>;

    /// Called when all the lines that have arrived so far have been given, which is the time to save them.
    fn caught_up(&mut self) -> Result<()> {
        Ok(())
    }

    /// Called between reads, and about ten times a second while the program is silent. After a unit of work, which
    /// [`DeadlineChange::Renew`] stands for, it is called again without a wait.
    fn tick(&mut self) -> Result<DeadlineChange> {
        Ok(DeadlineChange::Same)
    }
}

impl<F: FnMut(&[u8]) -> DeadlineChange> Listener for F {
    fn line(&mut self, line: &[u8]) -> Result<DeadlineChange> {
        Ok(self(line))
    }
}

/// The path of this program. On Linux it still works after the binary has been replaced during a long run.
pub fn own_binary() -> std::io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

impl Job {
    /// A program and its arguments, run in `folder` with empty input.
    pub fn new(
        argv: impl IntoIterator<Item = impl Into<OsString>>,
        folder: &Path,
        timeout: Duration,
    ) -> Self {
        let argv = argv.into_iter().map(Into::into).collect();
        Self {
            argv,
            folder: folder.to_owned(),
            timeout,
            env: Vec::new(),
            removed_env: Vec::new(),
            stdin: Vec::new(),
            sandbox_paths: None,
            stop_request: Request::Stop,
            heeds_interrupt: true,
        }
    }

    /// A command line for `bash -c`, or `sh -c` where there is no bash.
    pub fn shell(command: &str, folder: &Path, timeout: Duration) -> Self {
        static SHELL: LazyLock<PathBuf> = LazyLock::new(|| which::which("bash").unwrap_or("/bin/sh".into()));
        Self::new([SHELL.as_os_str(), "-c".as_ref(), command.as_ref()], folder, timeout)
    }

    /// Adds an environment variable.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.as_ref().into(), value.as_ref().into()));
        self
    }

    /// Removes a variable that the program would inherit from us.
    pub fn without_env(mut self, name: impl AsRef<OsStr>) -> Self {
        self.removed_env.push(name.as_ref().into());
        self
    }

    /// Sets the input, which is closed after these bytes.
    pub fn stdin(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.stdin = bytes.into();
        self
    }

    /// Runs it in a sandbox, if one is given.
    pub fn confined(mut self, sandbox_paths: Option<SandboxPaths>) -> Self {
        self.sandbox_paths = sandbox_paths;
        self
    }

    /// If `is_slow`, it gets a minute between SIGTERM and SIGKILL. A second Ctrl-C still ends it at once.
    pub fn slow_to_stop(mut self, is_slow: bool) -> Self {
        self.stop_request = if is_slow { Request::StopSlowly } else { Request::Stop };
        self
    }

    /// Lets it run after Ctrl-C, as a program that cleans up must.
    pub fn despite_interrupt(mut self) -> Self {
        self.heeds_interrupt = false;
        self
    }

    fn check_interrupt(&self) -> Result<(), Interrupted> {
        if self.heeds_interrupt { check_interrupt() } else { Ok(()) }
    }

    /// Runs it to the end. A failure of the program is an [`Ending`], not an error.
    pub fn run(self) -> Result<Finished> {
        self.run_with(&mut |_: &[u8]| DeadlineChange::Same)
    }

    /// Runs it to the end, giving each line of its standard output to `listener`.
    pub fn run_with(self, listener: &mut dyn Listener) -> Result<Finished> {
        self.check_interrupt()?;
        let program = self.argv.first().map(|name| name.to_string_lossy().into_owned()).unwrap_or_default();
        tracing::debug!(argv = ?self.argv, folder = ?self.folder, "starting");
        let mut running = self.start().with_context(|| format!("cannot start {program}"))?;
        super::suspend::register(&running.control);
        let (report, stopped) = running.exchange(&self, listener)?;
        self.check_interrupt()?;
        let (ending, seconds) = match report {
            Report::NotStarted(why) => bail!("cannot start {program}: {why}"),
            Report::Exited { code, seconds } => (Ending::Exited(code), seconds),
            Report::Signalled { signal, seconds } => (Ending::Signalled(signal), seconds),
        };
        if stopped.is_none() && ending.may_be_shutdown() {
            sleep(SHUTDOWN_LAG)?;
        }
        let [stdout, stderr] = std::mem::take(&mut running.captures).map(Capture::into_text);
        Ok(Finished { ending: stopped.unwrap_or(ending), stdout, stderr, seconds, failed_stage: None })
    }

    pub(super) fn start(&self) -> Result<Running> {
        let (control, supervisor_end) = UnixStream::pair()?;
        let (stdin_reader, stdin) = std::io::pipe()?;
        let (stdout, stdout_writer) = std::io::pipe()?;
        let (stderr, stderr_writer) = std::io::pipe()?;
        supervisor::send_descriptor(&control, &stdin_reader)?;
        let mut command = Command::new(own_binary()?);
        command.arg0(supervisor::NAME).args(supervisor::arguments(
            &self.folder,
            self.sandbox_paths.as_ref(),
            &self.argv,
        ));
        for name in GIT_VARIABLES {
            command.env_remove(name);
        }
        for name in &self.removed_env {
            command.env_remove(name);
        }
        command.envs(self.env.iter().cloned()).env("PWD", &self.folder).process_group(0);
        command.stdin(Stdio::from(OwnedFd::from(supervisor_end))).stdout(stdout_writer).stderr(stderr_writer);
        rustix::io::ioctl_fionbio(&stdin, true)?;
        let supervisor = command.spawn()?;
        Ok(Running {
            supervisor,
            control: control.into(),
            stdin: Some(stdin),
            outputs: [Some(stdout), Some(stderr)],
            captures: Default::default(),
        })
    }
}

pub(super) struct Running {
    supervisor: std::process::Child,
    control: Arc<UnixStream>,
    pub stdin: Option<std::io::PipeWriter>,
    pub outputs: [Option<std::io::PipeReader>; 2],
    captures: [Capture; 2],
}

impl Running {
    /// Writes the input and reads the output until the program ends. Returns the supervisor's report, and also the
    /// ending if we stopped the program.
    fn exchange(&mut self, job: &Job, listener: &mut dyn Listener) -> Result<(Report, Option<Ending>)> {
        let mut input = job.stdin.as_slice();
        let timeout = job.timeout;
        let mut buffer = vec![0; 1 << 16];
        let mut lines = Lines::default();
        let mut messages = Vec::new();
        let mut left = timeout;
        let mut at_deadline = Ending::TimedOut;
        let mut stopped = None;
        let mut last_tick = Instant::now();
        let mut reported = false;
        let mut is_busy = false;
        // Once the supervisor has reported, only what the pipes already hold is read, so that a leftover process that
        // keeps writing cannot hold us up.
        let mut last_reads = 64;
        while last_reads > 0 {
            if input.is_empty() {
                self.stdin = None;
            }
            let wait = if reported || is_busy {
                Duration::ZERO
            } else {
                left.clamp(Duration::from_millis(5), Duration::from_millis(100))
            };
            let [has_report, writable, readable @ ..] = self.wait(wait, reported)?;
            // Time during which we were suspended (Ctrl-Z) does not count towards the deadline.
            left = left.saturating_sub(last_tick.elapsed().min(Duration::from_secs(1)));
            last_tick = Instant::now();
            if reported {
                last_reads = if readable.contains(&true) { last_reads - 1 } else { 0 };
            }
            if writable && let Some(stdin) = &mut self.stdin {
                match stdin.write(input) {
                    Ok(length) => input = &input[length..],
                    Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                    Err(_) => input = &[],
                }
            }
            for stream in [0, 1] {
                if !readable[stream] {
                    continue;
                }
                let Some(pipe) = &mut self.outputs[stream] else { continue };
                let length = pipe.read(&mut buffer)?;
                self.captures[stream].push(&buffer[..length]);
                if length == 0 {
                    self.outputs[stream] = None;
                }
                if stream == 0 {
                    lines.push(&buffer[..length], |line| {
                        listener.line(line)?.apply(timeout, &mut left, &mut at_deadline);
                        anyhow::Ok(())
                    })?;
                    listener.caught_up()?;
                }
            }
            if has_report {
                // The connection is reset if the supervisor exited without reading our request to stop.
                let length = (&*self.control).read(&mut buffer).unwrap_or(0);
                messages.extend_from_slice(&buffer[..length]);
                reported = length == 0;
            }
            if stopped.is_none() && !reported {
                let change = listener.tick()?;
                change.apply(timeout, &mut left, &mut at_deadline);
                is_busy = change == DeadlineChange::Renew;
                if is_busy {
                    last_tick = Instant::now();
                }
            } else {
                is_busy = false;
            }
            if stopped.is_none() && !reported && (left.is_zero() || job.check_interrupt().is_err()) {
                stopped = Some(at_deadline);
                let _ = (&*self.control).write_all(&[job.stop_request as u8]);
            }
        }
        // The pipe can outlive the program, so a last line that has no line end may still be waiting.
        lines.push(&[], |line| listener.line(line).map(drop))?;
        listener.caught_up()?;
        Ok(supervisor::read_reports(&messages, stopped))
    }

    /// Which of control, stdin, stdout and stderr are ready.
    fn wait(&self, time: Duration, reported: bool) -> Result<[bool; 4]> {
        let [stdout, stderr] =
            self.outputs.each_ref().map(|pipe| pipe.as_ref().map(|pipe| PollFd::new(pipe, PollFlags::IN)));
        let control = (!reported).then(|| PollFd::new(&self.control, PollFlags::IN));
        let all =
            [control, self.stdin.as_ref().map(|pipe| PollFd::new(pipe, PollFlags::OUT)), stdout, stderr];
        let mut open: Vec<PollFd> = all.iter().flatten().cloned().collect();
        match poll(&mut open, Some(&Timespec::try_from(time)?)) {
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        let mut ready = open.iter().map(|fd| !fd.revents().is_empty());
        Ok(all.map(|fd| fd.is_some() && ready.next() == Some(true)))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // To the supervisor this looks like our death, so it kills whatever is left.
        let _ = self.control.shutdown(std::net::Shutdown::Both);
        let _ = self.supervisor.wait();
    }
}

impl Finished {
    /// Whether it exited with 0, or gave its result and was ended by us.
    pub fn succeeded(&self) -> bool {
        matches!(self.ending, Ending::Exited(0) | Ending::Stopped)
    }

    /// All of the standard output, or what follows the cut if it was long.
    pub fn stdout_tail(&self) -> &str {
        self.stdout.rsplit(CUT_MARK).next().unwrap_or_default()
    }

    /// The same of the standard error.
    pub fn stderr_tail(&self) -> &str {
        self.stderr.rsplit(CUT_MARK).next().unwrap_or_default()
    }

    /// How it ended, in words.
    pub fn ending_text(&self) -> String {
        match self.ending {
            Ending::Exited(code) => format!("exited with status {code}"),
            Ending::Signalled(signal) => format!("was killed by signal {signal}"),
            Ending::TimedOut => format!("timed out after {:.1} s", self.seconds),
            Ending::Stopped => "did not exit after its result".into(),
        }
    }

    /// How it ended, followed by its standard error, or by its standard output if the error is empty.
    pub fn explain(&self) -> String {
        let output = if self.stderr.trim().is_empty() { &self.stdout } else { &self.stderr };
        match output.trim() {
            "" => self.ending_text(),
            output => format!("{}: {}", self.ending_text(), clip(output, 2000)),
        }
    }

    /// Both streams, labelled; empty if it printed nothing.
    pub fn log(&self) -> String {
        let streams = [("stdout", &self.stdout), ("stderr", &self.stderr)]
            .into_iter()
            .filter(|(_, text)| !text.is_empty());
        streams.map(|(name, text)| format!("--- {name}\n{}\n", text.trim_end())).collect()
    }
}
