//! Options and the command lines built from them. `tests/agents` runs these against the real CLIs.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{CLIS, agent};
use crate::agent::cli::{Call, CommonOptions, Launch};
use crate::agent::kind::typed_options;
use crate::agent::{configure, proposer};
use crate::config::{Config, Project};

/// A workspace inside `outer`, a scratch folder and a home.
struct Folders(TempDir);

impl Folders {
    fn new() -> Folders {
        let folders = Folders(TempDir::new().unwrap());
        for name in ["outer/workspace", "scratch", "home"] {
            fs::create_dir_all(folders.path(name)).unwrap();
        }
        folders
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&fs::read(self.path(name)).unwrap()).unwrap()
    }

    fn launch(&self, cli: &str, mut options: Value) -> anyhow::Result<Launch> {
        options["env"] =
            json!({"HOME": self.path("home"), "GEMINI_CLI_HOME": self.path("home"), "MINE": "1"});
        let common: CommonOptions = typed_options(options.as_object().unwrap()).unwrap();
        let call = Call {
            options: &common,
            workspace: &self.path("outer/workspace"),
            scratch: &self.path("scratch"),
            max_usd: Some(1.5),
        };
        agent(cli, &options).launch(&call, "/init first")
    }
}

fn has(launch: &Launch, flag: &str, value: impl AsRef<Path>) -> bool {
    launch.argv.windows(2).any(|pair| pair[0] == flag && pair[1] == value.as_ref())
}

#[test]
fn common_options_reach_every_cli() {
    for cli in CLIS {
        let mut options = json!({"model": "m", "extra_args": ["--mine", "a b"]});
        options[format!("{}_binary", cli)] = json!("/opt/agent");
        let launch = Folders::new().launch(cli, options).unwrap();
        assert_eq!(launch.argv[0], "/opt/agent");
        assert!(has(&launch, "--model", "m") || has(&launch, "-m", "m"));
        assert!(has(&launch, "--mine", "a b"));
        assert!(launch.env.contains(&("MINE".into(), "1".into())));
        assert_eq!(launch.stdin, "Task:\n/init first");
        assert_eq!(has(&launch, "--max-budget-usd", "1.500000"), cli == "claude");
    }
}

#[test]
fn options_that_cannot_be_honoured_name_the_key() {
    for (cli, options, key) in [
        ("claude", json!({"use_oss": true}), "claude.use_oss"),
        ("pi", json!({"local_provider": "ollama"}), "pi.local_provider"),
        ("codex", json!({"max_turns": 3}), "codex.max_turns"),
        ("codex", json!({"sandbox_mode": "read-only"}), "codex.sandbox_mode"),
        ("gemini", json!({"output_format": "text"}), "gemini.output_format"),
        ("gemini", json!({"effort": "high"}), "gemini.effort"),
        ("gemini", json!({"effort": "high", "model": "gemini-2.5-pro"}), "gemini.effort"),
        ("pi", json!({"proposal_timeout_seconds": 0}), "pi.proposal_timeout_seconds"),
        ("pi", json!({"usd_per_million": {"input": -1, "output": 1}}), "pi.usd_per_million"),
        ("pi", json!({"env": {"A=B": ""}}), "pi.env"),
    ] {
        let config: Config =
            serde_json::from_value(json!({"default_backend": cli, "backends": {cli: options}})).unwrap();
        let mut project = Project::without_run(Path::new("/project"), config);
        let problem = configure(&mut project).and_then(|()| proposer(&project)).err().unwrap().to_string();
        assert!(problem.replace('`', "").starts_with(&format!("backends.{key} ")), "{problem}");
    }
}

#[test]
fn env_takes_a_limit_on_tokens_but_no_token() {
    for (name, value, is_taken) in [
        ("MAX_THINKING_TOKENS", "8000", true),
        ("MAX_THINKING_TOKENS", "made-up", false),
        ("DB_PASSWORD", "8000", false),
        ("API_TOKEN", "8000", false),
    ] {
        let backends = json!({"claude": {"env": {name: value}}});
        let config: Config =
            serde_json::from_value(json!({"default_backend": "claude", "backends": backends})).unwrap();
        let mut project = Project::without_run(Path::new("/project"), config);
        configure(&mut project).unwrap();
        assert_eq!(proposer(&project).is_ok(), is_taken, "{name}={value}");
    }
}

#[test]
fn codex_opens_its_own_folders_but_not_a_link_out() {
    let folders = Folders::new();
    std::os::unix::fs::symlink(folders.path("home"), folders.path("outer/workspace/.codex")).unwrap();
    let launch = folders.launch("codex", json!({"local_provider": "ollama"})).unwrap();
    assert!(has(&launch, "--add-dir", folders.path("outer/workspace/.agents")));
    assert!(!has(&launch, "--add-dir", folders.path("outer/workspace/.codex")));
    assert!(has(&launch, "--oss", "--local-provider"));
}

#[test]
fn gemini_gets_the_users_files_and_leaves_them_unchanged() {
    let folders = Folders::new();
    let original = "// mine\n{\"general\": {\"vimMode\": true, \"maxAttempts\": 9}}";
    folders.write("home/.gemini/settings.json", original);
    folders.write("home/.gemini/state.json", "7");
    folders.write("home/.gemini/tmp/workspace/memory/MEMORY.md", "from another candidate");
    let launch = folders.launch("gemini", json!({"max_turns": 4})).unwrap();
    assert!(launch.env.contains(&("GEMINI_CLI_HOME".into(), folders.path("scratch/gemini-home").into())));
    let settings = folders.json("scratch/gemini-home/.gemini/settings.json");
    assert_eq!(settings["general"], json!({"vimMode": true, "maxAttempts": 3}));
    assert_eq!(settings["model"]["maxSessionTurns"], 4);
    assert_eq!(folders.json("scratch/gemini-home/.gemini/state.json"), 7);
    assert!(!folders.path("scratch/gemini-home/.gemini/tmp").exists());
    assert_eq!(fs::read_to_string(folders.path("home/.gemini/settings.json")).unwrap(), original);
}

#[test]
fn gemini_names_a_file_that_is_in_its_way() {
    for (name, text) in [("outer/.gemini/.env", "A=1"), ("home/.gemini/settings.json", "{")] {
        let folders = Folders::new();
        folders.write(name, text);
        assert!(folders.launch("gemini", json!({})).unwrap_err().to_string().contains(name));
    }
}

#[test]
fn pi_is_given_one_instruction_file_and_the_workspaces_skills() {
    let folders = Folders::new();
    for name in ["AGENTS.md", "CLAUDE.md", ".agents/skills/a/SKILL.md"] {
        folders.write(&format!("outer/workspace/{name}"), "");
    }
    let launch = folders.launch("pi", json!({})).unwrap();
    assert!(has(&launch, "--append-system-prompt", folders.path("outer/workspace/AGENTS.md")));
    assert!(!has(&launch, "--append-system-prompt", folders.path("outer/workspace/CLAUDE.md")));
    assert!(has(&launch, "--skill", folders.path("outer/workspace/.agents/skills")));
    folders.write("outer/workspace/AGENTS.override.md", "");
    let launch = folders.launch("pi", json!({})).unwrap();
    assert!(has(&launch, "--append-system-prompt", folders.path("outer/workspace/AGENTS.override.md")));
    assert!(!has(&launch, "--append-system-prompt", folders.path("outer/workspace/AGENTS.md")));
}

#[test]
fn claude_approves_nothing_in_a_mode_that_the_user_chose() {
    let folders = Folders::new();
    folders.launch("claude", json!({})).unwrap();
    assert!(folders.json("scratch/claude-settings.json")["hooks"].is_object());
    let launch = folders.launch("claude", json!({"permission_mode": "auto"})).unwrap();
    assert!(has(&launch, "--permission-mode", "auto"));
    let settings = folders.json("scratch/claude-settings.json");
    assert!(settings["hooks"].is_null() && settings["permissions"].is_null());
}

#[test]
fn options_take_nulls_and_other_clis_keys_but_refuse_unknown_ones() {
    let configured = |block: Value| {
        let config: Config = serde_json::from_value(json!({"backends": {"codex": block}})).unwrap();
        let mut project = Project::without_run(Path::new("/project"), config);
        configure(&mut project).map(|()| project.config.backends["codex"].clone())
    };
    let block =
        configured(json!({"model": null, "sandbox": true, "use_oss": false, "proposal_timeout_seconds": 60}))
            .unwrap();
    assert_eq!((&block["sandbox"], &block["proposal_timeout_seconds"]), (&json!(true), &json!(60.0)));
    let error = configured(json!({"modle": "x"})).unwrap_err().to_string();
    assert_eq!(error, "at `backends.codex.modle`: unknown key `modle`; did you mean `model`?");
}
