//! A throw-away project, and the binary run on it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

/// A project folder, a folder outside it (`$OUT` to every command), and a folder for checkouts.
pub struct Project {
    _root: tempfile::TempDir,
    pub dir: PathBuf,
    pub out: PathBuf,
    pub work: PathBuf,
}

/// What the binary printed.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] =
            [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        Self { code: output.status.code(), stdout, stderr }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that stdout or stderr holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in:\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

impl Project {
    /// No files at all. The name has a space, as users' folders do.
    pub fn empty() -> Self {
        Self::in_folder("my project")
    }

    pub fn in_folder(name: &str) -> Self {
        let root = tempfile::tempdir().unwrap();
        let [dir, out, work] =
            [name, "out", "work"].map(|name| root.path().canonicalize().unwrap().join(name));
        [&dir, &out, &work].iter().for_each(|folder| fs::create_dir(folder).unwrap());
        Self { _root: root, dir, out, work }
    }

    /// A baseline whose score is the number in its file `n`, which starts at 10.
    pub fn number() -> Self {
        let project = Self::empty();
        project.write("baseline/n", "10\n").write("metaharness.json", r#"{"objective": "Raise n."}"#);
        project.tasks(json!([{"id": "num", "type": "metric", "command": "cat n"}]));
        project
    }

    /// A copy of these files and folders of the repository.
    pub fn copy_of(paths: &[&str]) -> Self {
        let project = Self::empty();
        let sources = paths.iter().map(|path| Path::new(env!("CARGO_MANIFEST_DIR")).join(path));
        Ran::of(Command::new("cp").arg("-RL").args(sources).arg(&project.dir)).exits(0);
        project
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        let file = self.dir.join(path);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, content).unwrap();
        self
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let file = self.dir.join(path);
        String::from_utf8_lossy(
            &fs::read(&file).unwrap_or_else(|error| panic!("{}: {error}", file.display())),
        )
        .into_owned()
    }

    #[track_caller]
    pub fn json(&self, path: &str) -> Value {
        serde_json::from_str(&self.read(path)).unwrap()
    }

    #[track_caller]
    pub fn jsonl(&self, path: &str) -> Vec<Value> {
        self.read(path).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Sets these keys of the config.
    pub fn config(&self, keys: Value) -> &Self {
        let mut config = self.json("metaharness.json");
        config.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
        self.write("metaharness.json", serde_json::to_string_pretty(&config).unwrap())
    }

    pub fn tasks(&self, tasks: Value) -> &Self {
        self.write("tasks.json", serde_json::to_string_pretty(&tasks).unwrap())
    }

    /// Makes this shell script the proposer.
    pub fn proposer(&self, script: &str) -> &Self {
        self.config(json!({"default_backend": "command", "backends": {"command": {"command": script}}}))
    }

    /// Makes each script in turn the proposer, one round each.
    pub fn proposals(&self, scripts: &[&str]) -> &Self {
        let arms: String =
            scripts.iter().zip(1..).map(|(script, n)| format!("c{n:04})\n{script}\n;;\n")).collect();
        self.proposer(&format!("case $METAHARNESS_CANDIDATE_ID in\n{arms}esac"))
            .config(json!({"default_budget": scripts.len()}))
    }

    fn within(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.dir)
            .stdin(Stdio::null())
            .env("OUT", &self.out)
            .env("METAHARNESS_WORK_DIR", &self.work);
        command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1").env("NO_COLOR", "1");
        // The global ignore file is then `$OUT/git/ignore`, and not the developer's own.
        command.env("XDG_CONFIG_HOME", &self.out);
        for role in ["AUTHOR", "COMMITTER"] {
            command
                .env(format!("GIT_{role}_NAME"), "test")
                .env(format!("GIT_{role}_EMAIL"), "test@localhost");
        }
        command
    }

    /// The binary with these arguments, which are split as a shell would.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.within(env!("CARGO_BIN_EXE_metaharness"));
        command.args(shlex::split(arguments).unwrap());
        command
    }

    pub fn run(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    /// Optimizes into the run `r`, which must finish.
    #[track_caller]
    pub fn optimize(&self, arguments: &str) -> Ran {
        self.run(&format!("optimize --run-name r {arguments}")).exits(0)
    }

    /// Starts optimizing into the run `r`.
    pub fn start(&self, arguments: &str) -> Child {
        self.command(&format!("optimize --run-name r {arguments}"))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap()
    }

    /// Runs a script in the project folder, which must succeed, and returns its output.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        Ran::of(self.within("bash").args(["-ec", script])).exits(0).stdout
    }

    /// The ledger of the run `r`.
    #[track_caller]
    pub fn ledger(&self) -> Vec<Value> {
        self.run("ledger r --json").exits(0).json().as_array().unwrap().clone()
    }

    /// One column of that ledger, less the baseline's row.
    #[track_caller]
    pub fn column(&self, key: &str) -> Value {
        self.ledger().iter().skip(1).map(|row| row[key].clone()).collect()
    }

    #[track_caller]
    pub fn board(&self) -> Value {
        self.json("runs/r/indexes/leaderboard.json")
    }

    /// The lines that commands have added to `$OUT/name`.
    pub fn noted(&self, name: &str) -> Vec<String> {
        fs::read_to_string(self.out.join(name)).unwrap_or_default().lines().map(str::to_owned).collect()
    }

    /// Whether this machine has a sandbox. If not, the caller is skipped, or fails under `CI=true`.
    #[track_caller]
    pub fn has_sandbox() -> bool {
        static CHECKS: OnceLock<Value> = OnceLock::new();
        let rows = CHECKS.get_or_init(|| Self::number().run("check --quick --json").json());
        let row = rows.as_array().unwrap().iter().find(|row| row["check"] == "sandbox").unwrap();
        if row["status"] == "ok" {
            return true;
        }
        let is_ci = std::env::var("CI").is_ok_and(|value| value == "true");
        assert!(!is_ci, "under CI=true this test needs a sandbox: {row}");
        skipped("there is no sandbox on this machine");
        false
    }
}

/// A verdict without the wall time, which differs from run to run.
pub fn without_time(verdict: &Value) -> Value {
    let mut verdict = verdict.clone();
    verdict["metrics"].as_object_mut().unwrap().remove("seconds");
    verdict
}

/// Says, past the harness's capture, that this test is skipped.
pub fn skipped(why: &str) {
    use std::io::Write;
    let line = format!("SKIPPED {}: {why}\n", std::thread::current().name().unwrap_or("a test"));
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

/// Waits for something that must happen. The limit only turns a hang into a failure.
#[track_caller]
pub fn wait_until(what: &str, happened: impl Fn() -> bool) {
    let start = Instant::now();
    while !happened() {
        assert!(start.elapsed() < Duration::from_secs(120), "never happened: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Whether the process with this id is running.
pub fn is_alive(pid: &str) -> bool {
    let state = Ran::of(Command::new("ps").args(["-o", "stat=", "-p", pid])).stdout;
    !state.trim().is_empty() && !state.trim().starts_with('Z')
}

/// The files under `folder` that hold `text`.
pub fn files_holding(folder: &Path, text: &str) -> Vec<PathBuf> {
    let files =
        walkdir::WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    files
        .map(|entry| entry.into_path())
        .filter(|file| String::from_utf8_lossy(&fs::read(file).unwrap()).contains(text))
        .collect()
}
