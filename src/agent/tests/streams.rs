//! Streams recorded from the real CLIs, and what is read from them.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use serde_json::{Value, json};

use super::{CLIS, agent};
use crate::agent::cli::{Cause, Failure, Report, TokenUsage};
use crate::agent::{Billing, Status};
use crate::config::Prices;
use crate::process::Ending;
use crate::process::Ending::{Exited, Signalled, Stopped, TimedOut};

/// Every recording, how its process ended, and the start of what `class` must say.
pub(super) const RECORDINGS: [(&str, Ending, &str); 49] = [
    ("claude-background", Exited(0), "done"),
    ("claude-extra-usage", Exited(1), "fatal: add credit"),
    ("claude-large-image", Exited(1), "failed: Image was too large"),
    ("claude-spend-limit", Exited(1), "limited until 1798595573"),
    ("claude-unknown-refusal", Exited(1), "aborted: API Error: 400 Konto gesperrt."),
    ("claude-usage-limit", Exited(1), "limited until 1798595573"),
    ("claude-auth-failure", Exited(1), "fatal: run `claude` and type /login"),
    ("claude-budget", Exited(1), "failed: Reached maximum budget"),
    ("claude-connection-refused", Exited(1), "transient"),
    ("claude-context-length", Exited(1), "failed: Prompt is too long"),
    ("claude-max-turns", Exited(1), "failed: Reached maximum number of turns"),
    ("claude-permission-denied", Exited(0), "fatal: remove backends.claude.permission_mode"),
    ("claude-rate-limit", Exited(1), "transient"),
    ("claude-server-error", Exited(1), "transient"),
    ("claude-sigterm", TimedOut, "timed out"),
    ("claude-success", Exited(0), "done"),
    ("codex-auth-failure", Exited(1), "fatal: run `codex login`"),
    ("codex-connection-refused", TimedOut, "transient"),
    ("codex-context-length", Exited(1), "failed: Codex ran out of room"),
    ("codex-quota", Exited(1), "fatal: add credit"),
    ("codex-rate-limit", Exited(1), "transient"),
    // Its refused edits show only on standard error, which has a test of its own.
    ("codex-read-only", Exited(0), "done"),
    ("codex-recovered", Exited(0), "done"),
    ("codex-server-error", Exited(1), "transient"),
    ("codex-sigterm", TimedOut, "timed out"),
    ("codex-stream-cut", Exited(1), "transient"),
    ("codex-success", Exited(0), "done"),
    ("codex-unknown-model", Exited(0), "done"),
    ("gemini-auth-failure", Exited(145), "fatal: run `gemini`, type /auth and choose an API key"),
    ("gemini-connection-refused", Exited(1), "transient"),
    ("gemini-context-length", Exited(144), "failed: [API Error"),
    ("gemini-input-too-large", Exited(0), "failed: Gemini sent no request"),
    ("gemini-loop", Exited(0), "failed: Loop detected"),
    ("gemini-max-turns", Exited(53), "failed: Reached max session turns"),
    ("gemini-no-approval", Exited(0), "fatal: remove backends.gemini.approval_mode"),
    ("gemini-rate-limit", Exited(173), "transient"),
    ("gemini-server-error", Exited(244), "transient"),
    ("gemini-sigterm", Exited(0), "failed: gemini ended without a result"),
    ("gemini-stream-cut", Exited(0), "transient"),
    ("gemini-success", Exited(0), "done"),
    ("gemini-two-models", Exited(0), "done"),
    ("pi-auth-failure", Exited(0), "fatal: run `pi` and type /login"),
    ("pi-context-length", Exited(0), "failed: 400 Your input exceeds"),
    ("pi-rate-limit", Exited(0), "transient"),
    ("pi-recovered", Exited(0), "done"),
    ("pi-server-error", Exited(0), "transient"),
    ("pi-sigterm", Exited(143), "failed: pi exited with 143"),
    ("pi-stream-cut", Exited(0), "transient"),
    ("pi-success", Exited(0), "done"),
];

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/streams")
}

pub(super) fn recording(name: &str) -> (&str, String) {
    let cli = name.split('-').next().unwrap();
    (cli, fs::read_to_string(folder().join(format!("{name}.jsonl"))).unwrap())
}

fn success(cli: &str) -> String {
    recording(&format!("{}-success", cli)).1
}

fn read(cli: &str, stdout: &str, ending: Ending, stderr: &str, options: &Value) -> Report {
    let mut reader = agent(cli, options).reader().within(Path::new("/workspace"));
    for line in stdout.lines() {
        reader.line(line.as_bytes());
    }
    reader.close(ending, stderr)
}

pub(super) fn report(cli: &str, stdout: &str, ending: Ending) -> Report {
    read(cli, stdout, ending, "", &json!({}))
}

pub(super) fn replay(name: &str, ending: Ending) -> Report {
    let (cli, stdout) = recording(name);
    report(cli, &stdout, ending)
}

#[track_caller]
fn assert_class(report: &Report, expected: &str, case: &str) {
    let class = match &report.status {
        Status::Done => "done".to_owned(),
        Status::Failed(why) => format!("failed: {why}"),
        Status::Aborted(why) => format!("aborted: {why}"),
        Status::Limited { resets_at, .. } => {
            format!("limited until {}", resets_at.duration_since(UNIX_EPOCH).unwrap().as_secs())
        }
        Status::TimedOut => "timed out".to_owned(),
        Status::Transient(why) => format!("transient: {why}"),
        Status::Fatal { remedy, .. } => format!("fatal: {remedy}"),
        Status::OutOfMoney => panic!("only the gateway refuses a call for the cap"),
    };
    assert!(class.starts_with(expected), "{case}: expected {expected:?}, got {class:?}");
}

fn tokens(
    input_tokens: u64,
    cached_input_tokens: u64,
    cache_write_tokens: u64,
    output_tokens: u64,
) -> Option<TokenUsage> {
    Some(TokenUsage { input_tokens, cached_input_tokens, cache_write_tokens, output_tokens })
}

#[test]
fn every_recording_is_classified() {
    let files = fs::read_dir(folder()).unwrap().flatten();
    let recorded = files.filter(|file| file.path().extension().is_some_and(|e| e == "jsonl")).count();
    assert_eq!(recorded, RECORDINGS.len());
    for (name, ending, expected) in RECORDINGS {
        assert_class(&replay(name, ending), expected, name);
    }
}

#[test]
fn the_same_work_gives_the_same_report_from_every_cli() {
    for cli in CLIS {
        let report = report(cli, &success(cli), Exited(0));
        let written = if cli == "claude" { 600 } else { 0 };
        assert_eq!(report.usage, tokens(6000, 2400, written, 300), "{cli:?}");
        assert_eq!((report.turns, report.tool_calls, &*report.final_text), (3, 2, "All done."), "{cli:?}");
        assert_eq!(report.files_written, [("hello.txt".to_owned(), 1)].into(), "{cli:?}");
        assert_eq!(report.planned_before_edit, Some(false), "{cli:?}");
        assert_eq!(report.warnings, [""; 0], "{cli:?}");

        let mut reader = agent(cli, &json!({})).reader().within(Path::new("/workspace"));
        let events: Vec<_> = success(cli).lines().flat_map(|line| reader.line(line.as_bytes())).collect();
        assert!(events.iter().any(|e| e.command.as_ref().is_some_and(|c| c.contains("echo ran"))), "{cli:?}");
        assert!(events.iter().any(|e| e.output.as_ref().is_some_and(|o| o.trim() == "hello")), "{cli:?}");
        assert_eq!(events.iter().filter(|e| e.file_changes == ["hello.txt"]).count(), 1, "{cli:?}");
    }
}

#[test]
fn cost_comes_from_prices_or_the_cli_and_is_otherwise_unknown() {
    let micros = |report: Report| report.cost_usd.map(|usd| (usd * 1e6).round() as u64);
    let prices = Prices { input: 2.0, cached_input: Some(1.0), cache_write: None, output: 10.0 };
    let priced = json!({"usd_per_million": prices});
    for (cli, own) in CLIS.into_iter().zip([None, None, Some(6840), Some(10740)]) {
        assert_eq!(micros(report(cli, &success(cli), Exited(0))), own);
        assert_eq!(agent(cli, &json!({})).billing() == Billing::Reported, own.is_some());
        let writes = if cli == "claude" { 300 } else { 0 };
        assert_eq!(
            micros(read(cli, &success(cli), Exited(0), "", &priced)),
            Some(7200 + 2400 + 3000 + writes)
        );
        let refused = recording(&format!("{}-rate-limit", cli)).1;
        assert_eq!(micros(read(cli, &refused, Exited(1), "", &priced)), Some(0));
    }
    let writing =
        success("codex").replace(r#""cache_write_input_tokens":0"#, r#""cache_write_input_tokens":1000"#);
    let dearer = json!({"usd_per_million": Prices { cache_write: Some(5.0), ..prices }});
    assert_eq!(micros(read("codex", &writing, Exited(0), "", &dearer)), Some(5200 + 2400 + 5000 + 3000));
    let guessed = success("claude").replace(r#""costBasis":"list""#, r#""costBasis":"unknown""#);
    assert_eq!(report("claude", &guessed, Exited(0)).cost_usd, None);
    let killed = recording("codex-sigterm").1;
    assert_eq!(read("codex", &killed, TimedOut, "", &priced).cost_usd, None);
}

#[test]
fn failed_attempts_keep_their_usage() {
    assert_eq!(replay("claude-budget", Exited(1)).usage, tokens(3000, 1200, 300, 150));
    assert_eq!(replay("gemini-max-turns", Exited(53)).usage, tokens(1000, 400, 0, 50));
    let killed = replay("pi-sigterm", TimedOut);
    assert_eq!(killed.usage, tokens(1000, 400, 0, 50));
    assert!(killed.warnings[0].contains("lower bounds"));
}

#[test]
fn the_model_is_the_one_that_did_the_work() {
    let routed = replay("gemini-two-models", Exited(0));
    assert_eq!(
        (routed.model.as_deref(), routed.usage),
        (Some("gemini-3.8-flash"), tokens(6007, 2400, 0, 301))
    );
    assert!(replay("codex-unknown-model", Exited(0)).warnings[0].contains("mock-model"));
}

#[test]
fn a_reader_finishes_at_the_final_event_or_a_repeated_401() {
    let lines_left = |name: &str| {
        let (cli, stdout) = recording(name);
        let mut reader = agent(cli, &json!({})).reader();
        let mut lines = stdout.lines();
        let finished = lines.any(|line| {
            reader.line(line.as_bytes());
            reader.finished()
        });
        (finished.then(|| lines.count()), reader.close(Stopped, ""))
    };
    let others = ["codex-recovered", "pi-recovered", "pi-rate-limit", "claude-rate-limit"];
    for name in ["codex-success", "gemini-success", "pi-success", "claude-success"].iter().chain(&others) {
        assert_eq!(lines_left(name).0, Some(0), "{name}");
    }
    for name in ["claude-auth-failure", "codex-auth-failure"] {
        let (left, report) = lines_left(name);
        assert!(left.unwrap() >= 4, "{name}");
        assert_class(&report, "fatal: run", name);
    }
}

#[test]
fn a_timeout_is_the_providers_fault_until_the_model_answers() {
    for cli in CLIS {
        let stdout = success(cli);
        assert_class(&report(cli, stdout.lines().next().unwrap(), TimedOut), "transient", cli);
        assert_class(&report(cli, &stdout, TimedOut), "done", cli);
        assert_class(&replay(&format!("{}-sigterm", cli), TimedOut), "timed out", cli);
    }
}

#[test]
fn claude_is_not_finished_while_a_background_command_may_bring_it_back() {
    let mut reader = agent("claude", &json!({})).reader();
    for line in recording("claude-background").1.lines() {
        reader.line(line.as_bytes());
        assert!(!reader.finished(), "{line}");
    }
    let report = reader.close(Exited(0), "");
    assert_eq!((&*report.final_text, report.turns), ("Done.", 4));
    assert_eq!((report.usage, report.cost_usd), (tokens(4000, 0, 0, 200), Some(0.02)));
}

#[test]
fn a_limit_is_known_by_claudes_fields_whatever_it_says() {
    let reworded = recording("claude-usage-limit").1.replace("You've hit your 5-hour limit", "Pause");
    assert_class(&report("claude", &reworded, Exited(1)), "limited until 1798595573", "reworded");
    let endless = reworded.replace("resetsAt", "other");
    assert_class(&report("claude", &endless, Exited(1)), "fatal: add credit", "no time");
    // While extra usage pays for the calls, the spent allowance explains no failure.
    let paid = r#"{"type":"rate_limit_event","rate_limit_info":{"status":"rejected","resetsAt":9,"isUsingOverage":true}}"#;
    let stdout = format!("{paid}\n{}", recording("claude-rate-limit").1);
    assert_class(&report("claude", &stdout, Exited(1)), "transient", "extra usage");
}

#[test]
fn an_unknown_error_is_an_outage_only_if_codex_retried_it() {
    let failed = json!({"type": "turn.failed", "error": {"message": "Sitzplatz entzogen."}});
    let retry = json!({"type": "error", "message": "Reconnecting... 1/5"});
    let reply = json!({"type": "item.completed", "item": {"type": "agent_message", "text": "Hm."}});
    for (stdout, expected) in [
        (format!("{failed}"), "fatal: check your account"),
        (format!("{retry}\n{failed}"), "transient"),
        (format!("{retry}\n{reply}\n{failed}"), "aborted: Sitzplatz"),
    ] {
        assert_class(&report("codex", &stdout, Exited(1)), expected, &stdout);
    }
}

#[test]
fn geminis_exit_status_tells_a_refusal_from_an_outage() {
    let stdout = json!({"type": "result", "status": "error", "error": {"message": "[API Error: Nein]"}});
    for (code, expected) in
        [(144, "fatal: check your account"), (147, "fatal: run `gemini`"), (244, "transient")]
    {
        assert_class(&report("gemini", &stdout.to_string(), Exited(code)), expected, "Nein");
    }
}

#[test]
fn silence_is_the_providers_fault_unless_a_tool_is_running() {
    for (cli, tool_result) in CLIS.into_iter().zip([
        r#""exit_code":0"#,
        r#""tool_result""#,
        "tool_execution_end",
        r#""tool_result""#,
    ]) {
        let silent_after = |stdout: &str| {
            let mut reader = agent(cli, &json!({})).reader();
            stdout.lines().for_each(|line| drop(reader.line(line.as_bytes())));
            reader.fell_silent();
            reader.close(TimedOut, "")
        };
        let stdout = success(cli);
        let found = stdout.find(tool_result).unwrap();
        let end = found + stdout[found..].find('\n').unwrap();
        assert_class(&silent_after(&stdout[..end]), "transient: the model stopped answering", cli);
        // Claude reports the end of its command once it is stopped.
        let running = recording(&format!("{cli}-sigterm")).1;
        let running = running.split(r#"{"type":"user""#).next().unwrap();
        assert_class(&silent_after(running), "timed out", cli);
    }
}

#[test]
fn replies_that_were_counted_as_no_tokens_have_no_known_cost() {
    let reply =
        json!({"type": "assistant", "message": {"id": "1", "content": [{"type": "text", "text": "Hi"}]}});
    let result = json!({"type": "result", "result": "Hi", "total_cost_usd": 0, "modelUsage": {}});
    for options in [json!({}), json!({"usd_per_million": {"input": 1, "output": 1}})] {
        let report = read("claude", &format!("{reply}\n{result}"), Exited(0), "", &options);
        assert_eq!((report.status, report.usage, report.cost_usd), (Status::Done, None, None));
    }
}

#[test]
fn prose_about_errors_is_no_error() {
    let prose = "I handled the 429 rate limit and 401 Unauthorized: Invalid API key.";
    for cli in CLIS {
        let stdout = success(cli).replace("done.", prose).replace("hello\\n", prose);
        let report = read(cli, &stdout, Exited(0), prose, &json!({}));
        assert!(report.final_text.ends_with(prose));
        assert_eq!(report.status, Status::Done);
    }
}

#[test]
fn a_stand_in_script_is_judged_by_its_ending() {
    let options = json!({"codex_binary": "./stand-in"});
    for (stdout, ending, expected) in [
        ("", Exited(0), "done"),
        ("hit a rate limit\n{\"type\":\"mine\"}", Exited(0), "done"),
        ("", Exited(3), "failed: codex exited with 3: oops"),
        ("", Exited(75), "transient"),
        ("", Exited(127), "fatal: run `npm install"),
        ("", Signalled(15), "failed"),
        ("", TimedOut, "timed out"),
    ] {
        let report = read("codex", stdout, ending, "oops", &options);
        assert_class(&report, expected, &format!("{ending:?}"));
        assert_eq!(report.cost_usd, None);
    }
}

#[test]
fn standard_error_explains_what_the_stream_cannot() {
    let options = json!({});
    for (cli, code, stderr, expected) in [
        ("codex", 2, "error: unexpected argument '--nope' found", "fatal: check the options"),
        ("claude", 1, "error: unknown option '--nope'", "fatal: check the options"),
        ("gemini", 55, "", "fatal: let gemini trust"),
        ("gemini", 41, "", "fatal: run `gemini`"),
        ("pi", 1, "No API key found for the selected model.", "fatal: run `pi`"),
    ] {
        assert_class(&read(cli, "", Exited(code), stderr, &options), expected, stderr);
    }
    let stderr = "ERROR error=patch rejected: writing is blocked by read-only sandbox";
    let report = read("codex", &recording("codex-read-only").1, Exited(0), stderr, &options);
    assert_class(&report, "fatal: Codex's own sandbox", stderr);
}

#[test]
fn wording_outranks_a_misleading_status() {
    for (message, cause) in [
        ("429 You exceeded your current quota, please check your plan", Cause::Quota),
        ("429 You exceeded your current quota. Please retry in 21.5s", Cause::Provider),
        ("You've hit your usage limit. Try again at 3:10 PM", Cause::Quota),
        ("400 Your credit balance is too low", Cause::Quota),
        (r#"{"code":400,"message":"API key not valid."}"#, Cause::Login),
        ("status 503: the model is not supported right now", Cause::Provider),
        ("unexpected status 404 Not Found", Cause::Model),
        ("400 Unsupported parameter", Cause::Request),
        ("403 This account was closed under our usage policy", Cause::Login),
        ("429 Too high an input token count for today", Cause::Provider),
        ("429 You have reached your rate limit", Cause::Provider),
        ("You hit your spend cap set in your workspace.", Cause::Quota),
        ("no route to http://127.0.0.1:401/v1", Cause::Provider),
    ] {
        assert_eq!(Failure::of_call(message, None).cause, cause, "{message}");
    }
}

#[test]
fn a_server_that_never_reports_usage_is_not_a_cut_stream() {
    let stdout = success("pi").replace("\"usage\"", "\"ignored\"");
    let report = report("pi", &stdout, Exited(0));
    assert_eq!((report.status, report.usage, report.cost_usd), (Status::Done, None, None));
}

#[test]
fn pi_is_done_even_if_its_long_last_line_is_cut() {
    let stdout = success("pi");
    assert_eq!(report("pi", &stdout[..stdout.len() - 100], Exited(0)).status, Status::Done);
}

#[test]
fn a_plan_counts_only_before_the_first_edit() {
    let edit = json!({"type": "tool_use", "tool_name": "replace"});
    let todos = json!({"type": "tool_use", "tool_name": "write_todos"});
    let steps = json!({"type": "message", "role": "assistant", "content": "Plan:\n1. Read\n2. Edit"});
    for (first, second, expected) in [
        (&todos, &edit, Some(true)),
        (&steps, &edit, Some(true)),
        (&edit, &todos, Some(false)),
        (&steps, &todos, None),
    ] {
        assert_eq!(report("gemini", &format!("{first}\n{second}"), TimedOut).planned_before_edit, expected);
    }
}

#[test]
fn broken_text_does_not_hide_an_event() {
    let mut reader = agent("codex", &json!({})).reader();
    let start = br#"{"type":"item.completed","item":{"type":"agent_message","text":""#;
    let events = reader.line(&[start, &br"\ud83d \ud83d\ude00 \\ud83d \udc00"[..], b"\xff\"}}"].concat());
    assert_eq!(events[0].text.as_deref(), Some("\u{FFFD} \u{1F600} \\ud83d \u{FFFD}\u{FFFD}"));
    assert_eq!(reader.line(br#"{"type":"new.kind"}"#)[0].kind, "new.kind");
    assert_eq!(reader.line(b"{junk")[0].kind, "stdout");
}

#[test]
fn memory_is_bounded_however_much_is_said() {
    let mut reader = agent("gemini", &json!({})).reader();
    let text = format!("head{}tail", "é".repeat(200_000));
    let line = json!({"type": "message", "role": "assistant", "content": text}).to_string();
    for id in 0..3000 {
        let id = id.to_string();
        let call =
            json!({"type": "tool_use", "tool_name": "read_file", "tool_id": id, "parameters": {"path": id}});
        let result = json!({"type": "tool_result", "status": "success", "tool_id": id});
        for line in [call, result, json!({"type": "error", "severity": "warning", "message": id})] {
            reader.line(line.to_string().as_bytes());
        }
    }
    let event = reader.line(line.as_bytes()).remove(0);
    assert!(serde_json::to_string(&event).unwrap().len() < 10_000);
    let text = event.text.unwrap();
    assert!(text.starts_with("head") && text.contains("bytes cut") && text.ends_with("tail"));
    let report = reader.close(TimedOut, "");
    assert_eq!((report.files_read.len(), report.warnings.len(), report.final_text.len()), (1000, 20, 65536));
}
