//! Makes a task's prompt from the commit's message, without its trailers and without any code of the solution.

use std::sync::LazyLock;

use regex::Regex;

/// A shorter line of code, such as `}` or `pass`, gives nothing away.
const SHORTEST_QUOTE: usize = 8;

static TRAILER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)^([a-z-]+-(by|id|on|to)|cc): |^\(cherry picked from").expect("the pattern is a constant")
});

/// The lines that a patch adds (`+`) or removes (`-`), without their signs.
pub(super) fn changed_lines(patch: &str, sign: char) -> impl Iterator<Item = &str> {
    let is_header = |line: &&str| line.starts_with("+++ ") || line.starts_with("--- ");
    patch
        .lines()
        .filter(move |line| !is_header(line))
        .filter_map(move |line| line.strip_prefix(sign))
        .map(str::trim)
}

/// The request in `message`, given the solution as a patch. `None` if too little is left to work from.
pub(super) fn request(message: &str, solution: &str) -> Option<String> {
    // A single word is not removed, because it may be a name that the tests need and that only the message gives.
    let reveals_solution = |line: &&str| line.len() >= SHORTEST_QUOTE && line.contains([' ', '(', '=']);
    let mut added: Vec<&str> = changed_lines(solution, '+')
        .map(|line| line.trim_end_matches(';'))
        .filter(reveals_solution)
        .collect();
    added.sort_by_key(|line| std::cmp::Reverse(line.len()));
    let mut kept = Vec::new();
    let mut in_diff = false;
    for line in message.lines().map(str::trim_end) {
        let starts_diff = ["diff --git ", "--- a/", "@@ -", "```diff", "```patch"]
            .iter()
            .any(|start| line.trim_start().starts_with(start));
        let goes_on = ["+", "-", " ", "\t", "@@", "index ", "\\", "new file", "deleted file"]
            .iter()
            .any(|start| line.starts_with(start));
        let closes = in_diff && line == "```";
        in_diff = starts_diff || (in_diff && (goes_on || line.is_empty()));
        if !(in_diff || closes || TRAILER.is_match(line)) {
            kept.push(added.iter().fold(line.to_owned(), |line, code| line.replace(code, "[…]")));
        }
    }
    let text = kept.join("\n").trim().to_owned();
    let words = text.split_whitespace().filter(|word| word.contains(char::is_alphanumeric));
    // Scripts such as Chinese have no spaces.
    (words.count() >= 2 || text.chars().filter(|c| c.is_alphabetic() && !c.is_ascii()).count() >= 4)
        .then_some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOLUTION: &str =
        "--- a/m.py\n+++ b/m.py\n@@ -1 +1,2 @@\n-    return a - b\n+    return a + b\n+}\n";

    #[test]
    fn a_prompt_holds_no_diff_no_quoted_solution_and_no_trailer() {
        let message = format!(
            "Fix add\n\nIt must `return a + b`, not }}.\n- keep this item\n\n```diff\n{SOLUTION}```\nThanks.\n\ndiff --git a/m.py b/m.py\n{SOLUTION}\nSigned-off-by: X <x@localhost>\n"
        );
        assert_eq!(
            request(&message, SOLUTION).unwrap(),
            "Fix add\n\nIt must `[…]`, not }.\n- keep this item\n\nThanks."
        );
    }

    #[test]
    fn a_message_that_says_nothing_is_no_prompt() {
        for message in ["wip", "", "return a + b", "fix\n\nChange-Id: I123 456"] {
            assert_eq!(request(message, SOLUTION), None, "{message}");
        }
        assert!(request("修复加法错误", SOLUTION).is_some());
    }
}
