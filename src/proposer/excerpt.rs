//! Short forms of a trial and of its trace, which keep the parts that show a cause.

use serde_json::Value;

use crate::input::as_text;
use crate::process::{clip, parse_json_line};
use crate::store::Trial;

/// The most characters of a text on one line, and the most bytes of a request or a reply in a trace.
const LONGEST_PART: usize = 200;
const LONGEST_MESSAGE: usize = 2000;

/// `text` on one line. A long one loses its middle, since the inputs of a task often begin alike.
pub(super) fn one_line(text: &str, most: usize) -> String {
    let chars: Vec<char> = text.split_whitespace().collect::<Vec<_>>().join(" ").chars().collect();
    match chars.len() > most {
        true => chars[..most / 2].iter().chain(&['…']).chain(&chars[chars.len() - most / 2..]).collect(),
        false => chars.into_iter().collect(),
    }
}

/// A trial's feedback on one line: how it begins, and its last line, where a traceback has its error.
pub fn feedback_line(trial: &Trial) -> String {
    let mut lines = trial.feedback.lines().filter(|line| !line.trim().is_empty());
    let ends =
        [lines.next(), lines.next_back()].into_iter().flatten().map(|line| one_line(line, LONGEST_PART));
    ends.collect::<Vec<_>>().join(if lines.next().is_some() { " … " } else { " " })
}

/// What a trial was asked and what it answered, on one line.
pub fn exchange_line(trial: &Trial) -> String {
    let parts = [("input", &trial.input), ("expected", &trial.expected), ("got", &trial.output)];
    let known = parts.into_iter().filter(|(_, value)| !value.is_null());
    let quoted = known.map(|(name, value)| format!("{name} \"{}\"", one_line(&as_text(value), LONGEST_PART)));
    quoted.collect::<Vec<_>>().join(", ")
}

/// A trace with each model call as its last request and its reply. Other lines stay as they are.
pub(super) fn readable_trace(trace: &str) -> String {
    let readable = |line: &str| {
        let call: Value =
            parse_json_line(line.as_bytes()).filter(|it: &Value| it["event"] == "model_call")?;
        let request = &call["request"];
        let turns = request.get("messages").unwrap_or(&request["input"]);
        let turns = turns.as_array().map_or(std::slice::from_ref(turns), Vec::as_slice);
        // The turns before the model's last are in the calls before this one.
        let new = turns.rsplit(|turn| turn["role"] == "assistant").next()?;
        let system = ["system", "instructions"]
            .map(|key| &request[key])
            .into_iter()
            .filter(|_| new.len() == turns.len());
        let texts = system
            .chain(new.iter().map(|turn| turn.get("content").unwrap_or(turn)))
            .filter(|it| !it.is_null());
        let asked = texts.map(as_text).collect::<Vec<_>>().join("\n");
        let response = &call["response"];
        let tools =
            response["tool_calls"].as_array().into_iter().flatten().map(|tool| format!("\nIt calls {tool}"));
        let reply = as_text(Some(&call["error"]).filter(|it| it.is_string()).unwrap_or(&response["text"]));
        Some(format!(
            "Request: {}\nReply ({}): {}{}",
            clip(&asked, LONGEST_MESSAGE),
            response["stop_reason"].as_str().unwrap_or("unfinished"),
            clip(&reply, LONGEST_MESSAGE),
            tools.collect::<String>()
        ))
    };
    trace.lines().map(|line| readable(line).unwrap_or_else(|| line.to_owned())).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_trace_shows_what_each_call_adds() {
        let call = |turns: Value, text: &str| {
            let request = json!({"system": "Be brief.", "messages": turns});
            json!({"event": "model_call", "retries": 0, "request": request, "response": {"text": text, "stop_reason": "stop"}})
        };
        let turn = |role: &str, text: &str| json!({"role": role, "content": text});
        let first = call(json!([turn("user", "a\nb")]), "c");
        let second = call(json!([turn("user", "a\nb"), turn("assistant", "c"), turn("user", "d")]), "e");
        assert_eq!(
            readable_trace(&format!("{first}\n{{\"note\":1}}\n{second}")),
            "Request: Be brief.\na\nb\nReply (stop): c\n{\"note\":1}\nRequest: d\nReply (stop): e"
        );
    }
}
