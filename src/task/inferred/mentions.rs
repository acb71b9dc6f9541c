//! Reads a script's text for what may be paths, and judges whether each starts from the script's own folder.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::input::fixed_regex;

macro_rules! pattern {
    ($name:ident, $text:expr) => {
        static $name: LazyLock<Regex> = LazyLock::new(|| fixed_regex($text));
    };
}

pub(super) const PROJECT: &str = "$METAHARNESS_PROJECT_DIR";
/// In lines. A bracket that stays open for longer was probably misread.
const LONGEST_STATEMENT: usize = 50;

// The ways in which a script finds its own folder, or the project's.
pattern!(
    ANCHOR,
    r"METAHARNESS_PROJECT_DIR|__(file|FILE|DIR|dir)__|__dirname|import\.meta|FindBin|BASH_SOURCE|argv\[0\]|\$\{?0\b"
);
pattern!(
    FOLDER_OF,
    r"\$\(\s*(cd|dirname|realpath|readlink)\b[^()]*\)|`dirname [^`]*`|\$\{(0|BASH_SOURCE)[^}]*\}"
);
pattern!(
    ASSIGNMENT,
    r"^\s*(?:(?:const|let|var|my|local|export|readonly)\s+)?\$?(\w+)\s*(?::[^=]+)?(?::?=[^=]|<-)|\bfor\s+(\w+)\s+(?:in|of)\b"
);
// The project folder in a command such as `python -c`, once its quotes are gone.
pattern!(INLINE_PROJECT, r"(environ|getenv|env|ENV)(\.get)?[\[(.]METAHARNESS_PROJECT_DIR[\])]*\s*[+,/]?\s*");
pattern!(READS, r"\bopen\(|\.read|\bload|\bcat\s");
// Those, and the other plain signs that a line takes its input from the paths on it.
pattern!(
    OPENS,
    r"\bopen\b|\b(read|load)|\b(cat|diff|cmp|grep|head|tail|awk|sed|sort|paste|jq|source)\s|<\s*\$"
);
pattern!(
    WRITES,
    r#"(open\w*\(.*,|\.open\()\s*(mode\s*=\s*)?["'][wax][bt+]*["']|write_(text|bytes)|(write|append)File|\.to_(csv|json|parquet)|\bsave\w*\(|mkdir|makedirs|FileHandler|basicConfig"#
);
// The calls that make one path of their arguments, or of an argument and their receiver.
pattern!(JOINS, r"([jJ]oin\w*|Paths\.get|Path\.of|Path|path|resolve|with_name|glob|URL|catfile)$");
// What stands before a key: `row[` or `row.get(`.
pattern!(BEFORE_KEY, r"[\w\])]\[$|\.get\($");
pattern!(LITERAL, r#""([^"]*)"|'([^']*)'|`([^`]*)`"#);
pattern!(PLACEHOLDER, r"(\$ENV|[$#])?\{[^{}]*\}|\$\(@__DIR__\)|\$(FindBin::)?\w+|%[sd]");
pattern!(NAME, r"\w+");
pattern!(SHELL_NAME, r"\$\{?(\w+)");
pattern!(SHELL_WORD, r"[^\s;|&<>()=,`]+|>+|[;|&]");
pattern!(IMPORT, r"^\s*(?:from\s+([\w.]+)\s+)?import\s+([\w., (*]+)");
pattern!(IMPORT_CALL, r#"\b(?:import_module|__import__)\(["'](\w[\w.]*)["']\)"#);
pattern!(PERL_IMPORT, r"(?:^|;)\s*(?:use|require)\s+([A-Z][\w:]*)");
pattern!(PYTHON_MODULE, r"\bpython[\d.]*\s+(?:-\w+\s+)*?-m\s*(\w[\w.]*)");
pattern!(SHELL_WRITER, r"^(>+|tee|touch|mkdir|rm|-o|--out\w*|--log\w*)$");

/// A script's language, as far as it matters here.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Syntax {
    /// Any word may be a path.
    Shell,
    /// Paths are in quotes, or are imported.
    Code,
}

/// Something in a script that may be a path.
#[derive(Debug)]
pub(super) struct Mention {
    /// Ways to read it, of which the first that exists is meant. `*` stands for a part that is computed.
    pub spellings: Vec<String>,
    /// Whether it starts from the script's folder or the project's, and not from the checkout.
    pub is_anchored: bool,
    /// Whether a script that is started here runs in such a folder.
    pub runs_in_project: bool,
    pub purpose: Purpose,
    /// Whether the script is seen to open it, and not merely to pass it on.
    pub is_opened: bool,
}

/// What a script does with a path.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Purpose {
    Read,
    /// It shares a line with an anchor but may be the checkout's, as `a` is in `compare("a", HERE / "b")`.
    ReadEither,
    Write,
    /// A module, which is looked for beside the script and along the language's search path.
    Import,
}

/// What a script reads, runs or writes. `runs_in_project` says where it starts.
pub(super) fn mentions(text: &str, syntax: Syntax, runs_in_project: bool) -> Vec<Mention> {
    let is_comment =
        |line: &&str| (line.starts_with('#') && !line.starts_with("#include")) || line.starts_with("//");
    let lines = text.lines().map(str::trim_start).filter(|line| !is_comment(line));
    let lines: Vec<String> = match syntax {
        Syntax::Shell => lines.map(plain_shell).collect(),
        Syntax::Code => statements(lines),
    };
    let mut reader = Reader {
        syntax,
        roots: HashSet::new(),
        joined: HashSet::new(),
        written: HashSet::new(),
        opened: HashSet::new(),
        is_line_opening: false,
        // A grader starts in the project folder, but may also be reading the candidate's files.
        runs_in_project: runs_in_project && !text.contains("METAHARNESS_WORKSPACE"),
        imports_from_checkout: false,
        found: Vec::new(),
    };
    reader.follow_variables(&lines);
    for line in &lines {
        reader.is_line_opening = reader.opens(line);
        match syntax {
            Syntax::Shell => reader.read_shell(line),
            Syntax::Code => reader.read_code(line),
        }
    }
    reader.found
}

/// Joins the lines over which a call or a list is spread.
fn statements<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut statements: Vec<String> = Vec::new();
    let mut depth = 0;
    let mut length = 0;
    for line in lines {
        match statements.last_mut().filter(|_| depth > 0) {
            Some(open) => open.extend([" ", line]),
            None => statements.push(line.to_owned()),
        }
        let code = LITERAL.replace_all(line, "");
        let code = code.split('#').next().unwrap_or_default();
        depth = (depth + code.matches(['(', '[']).count()).saturating_sub(code.matches([')', ']']).count());
        length = if depth > 0 { length + 1 } else { 0 };
        // A function's body may be an argument too.
        if length > LONGEST_STATEMENT || code.trim_end().ends_with('{') {
            depth = 0;
        }
    }
    statements
}

/// A line of shell without quotes, and with one spelling for the script's folder.
fn plain_shell(line: &str) -> String {
    let line = line.replace(['"', '\''], "");
    let mut line = INLINE_PROJECT.replace_all(&line, regex::NoExpand(&format!(" {PROJECT}/"))).into_owned();
    // They nest, as in `$(cd $(dirname $0) && pwd)`.
    for _ in 0..3 {
        let replace = |found: &regex::Captures| match ANCHOR.is_match(&found[0]) {
            true => PROJECT.to_owned(),
            false => found[0].to_owned(),
        };
        line = FOLDER_OF.replace_all(&line, replace).into_owned();
    }
    line
}

fn assigned(line: &str) -> Option<&str> {
    Some(ASSIGNMENT.captures(line)?.iter().skip(1).flatten().next()?.as_str())
}

struct Reader {
    syntax: Syntax,
    /// The variables that hold an anchored path.
    roots: HashSet<String>,
    /// The variables that are joined to one.
    joined: HashSet<String>,
    /// The variables that name what is written.
    written: HashSet<String>,
    /// The variables that name what is opened.
    opened: HashSet<String>,
    /// Whether the paths on the current line are opened.
    is_line_opening: bool,
    runs_in_project: bool,
    imports_from_checkout: bool,
    found: Vec<Mention>,
}

impl Reader {
    fn variables(&self, text: &str) -> Vec<String> {
        match self.syntax {
            Syntax::Shell => SHELL_NAME.captures_iter(text).map(|found| found[1].to_owned()).collect(),
            Syntax::Code => {
                // Only a template's text can hold a variable.
                let keep = |found: &regex::Captures| match found[0].contains('{') {
                    true => found[0].to_owned(),
                    false => " ".to_owned(),
                };
                NAME.find_iter(&LITERAL.replace_all(text, keep))
                    .map(|name| name.as_str().to_owned())
                    .collect()
            }
        }
    }

    fn has_anchor(&self, text: &str) -> bool {
        ANCHOR.is_match(text)
            || (!self.roots.is_empty() && self.variables(text).iter().any(|name| self.roots.contains(name)))
    }

    /// Whether the line opens its paths, or puts them in a variable that a later line opens.
    fn opens(&self, line: &str) -> bool {
        OPENS.is_match(line) || assigned(line).is_some_and(|name| self.opened.contains(name))
    }

    fn follow_variables(&mut self, lines: &[String]) {
        for line in lines {
            if let Some(name) = assigned(line).filter(|_| self.has_anchor(line) && !READS.is_match(line)) {
                self.roots.insert(name.to_owned());
            }
        }
        // Backwards, so that `names` is reached from `for name in names` after `name` is from `HERE / name`.
        for line in lines.iter().rev() {
            if self.opens(line) {
                let names = self.variables(line);
                self.opened.extend(names);
            }
            let target = assigned(line);
            let is_feeding = target.is_some_and(|name| self.joined.contains(name)) && !READS.is_match(line);
            let parts: Vec<&str> = match self.syntax {
                Syntax::Shell => SHELL_WORD.find_iter(line).map(|word| word.as_str()).collect(),
                Syntax::Code => vec![line],
            };
            for (at, part) in parts.iter().enumerate() {
                let is_written = match self.syntax {
                    Syntax::Shell => is_written_word(&parts, at),
                    Syntax::Code => WRITES.is_match(part),
                };
                let is_joined = is_feeding || self.has_anchor(part);
                if !is_written && !is_joined {
                    continue;
                }
                let mut names = self.variables(part);
                names.retain(|name| Some(name.as_str()) != target);
                if is_written { self.written.extend(names) } else { self.joined.extend(names) }
            }
        }
    }

    /// Whether the line sets a variable that is joined to an anchor, and whether it sets one that is written to.
    fn fate_of(&self, line: &str) -> (bool, bool) {
        let name = assigned(line).filter(|_| !READS.is_match(line));
        name.map_or((false, false), |name| (self.joined.contains(name), self.written.contains(name)))
    }

    fn add(&mut self, spellings: Vec<String>, is_anchored: bool, purpose: Purpose) {
        let spellings =
            spellings.iter().map(|text| PLACEHOLDER.replace_all(text, "*").into_owned()).collect();
        self.found.push(Mention {
            spellings,
            is_anchored,
            runs_in_project: self.runs_in_project,
            purpose,
            is_opened: self.is_line_opening,
        });
    }

    /// Adds a Python module and the packages above it.
    fn add_module(&mut self, name: &str, is_anchored: bool, purpose: Purpose) {
        let parts: Vec<&str> = name.split('.').filter(|part| !["", "*"].contains(part)).collect();
        for module in (1..=parts.len()).map(|end| parts[..end].join("/")) {
            self.add(vec![format!("{module}.py"), format!("{module}/__init__.py")], is_anchored, purpose);
        }
    }

    fn read_shell(&mut self, line: &str) {
        let (is_joined, is_output) = self.fate_of(line);
        let before = self.runs_in_project;
        let words: Vec<&str> = SHELL_WORD.find_iter(line).map(|word| word.as_str()).collect();
        let has_inner_command = line.contains("$(") || line.contains(['`', '|']);
        for (at, word) in words.iter().enumerate() {
            let has_anchor = self.has_anchor(word);
            let command = words[..at].rsplit(|word| [";", "&"].contains(word)).next().unwrap_or_default();
            let is_message = command.first().is_some_and(|first| ["echo", "printf"].contains(first));
            if is_message && !has_anchor && !has_inner_command {
                continue;
            }
            let is_relative = !word.starts_with(['$', '/']);
            let is_anchored = has_anchor || (is_relative && (self.runs_in_project || is_joined));
            if at > 0 && ["cd", "pushd"].contains(&words[at - 1]) {
                self.runs_in_project = is_anchored;
            }
            let purpose =
                if is_output || is_written_word(&words, at) { Purpose::Write } else { Purpose::Read };
            // A file's name may hold spaces.
            let ends = (at + 1..=words.len().min(at + 4)).rev();
            self.add(ends.map(|end| words[at..end].join(" ")).collect(), is_anchored, purpose);
        }
        for module in PYTHON_MODULE.captures_iter(line) {
            self.add_module(&format!("{}.__main__", &module[1]), self.runs_in_project, Purpose::Import);
        }
        if line.contains("(cd ") {
            self.runs_in_project = before;
        }
    }

    fn read_code(&mut self, line: &str) {
        let (is_joined, is_output) = self.fate_of(line);
        let has_anchor = self.has_anchor(line);
        self.runs_in_project |= has_anchor && (line.contains("chdir(") || line.contains("setwd("));
        self.imports_from_checkout |= !has_anchor && line.contains("sys.path");
        for import in line.split(';').filter_map(|statement| IMPORT.captures(statement)) {
            let package = import.get(1).map_or("", |package| package.as_str());
            let is_relative = package.starts_with('.');
            let purpose = if is_relative { Purpose::Read } else { Purpose::Import };
            let members = import[2].split([',', '(']).filter_map(|member| member.split_whitespace().next());
            for member in members {
                self.add_module(
                    &format!("{package}.{member}"),
                    is_relative || !self.imports_from_checkout,
                    purpose,
                );
            }
        }
        for import in IMPORT_CALL.captures_iter(line) {
            self.add_module(&import[1], !self.imports_from_checkout, Purpose::Import);
        }
        for import in PERL_IMPORT.captures_iter(line) {
            self.add(vec![format!("{}.pm", import[1].replace("::", "/"))], true, Purpose::Import);
        }
        let purpose = if is_output || WRITES.is_match(line) { Purpose::Write } else { Purpose::Read };
        let is_import = ["require", "import", "from "].iter().any(|word| line.contains(word));
        let literals: Vec<regex::Match> = LITERAL.find_iter(line).collect();
        let inner = |literal: &regex::Match| line[literal.start() + 1..literal.end() - 1].to_owned();
        for (at, literal) in literals.iter().enumerate() {
            let text = inner(literal);
            let before = line[..literal.start()].trim_end();
            let is_key = BEFORE_KEY.is_match(before)
                || ((before.is_empty() || before.ends_with(['{', ',']))
                    && line[literal.end()..].starts_with(':'));
            // A grader's `case["output"]` does not name the project's folder `output`.
            if is_key && !text.contains(['.', '/']) {
                continue;
            }
            let is_tied = is_joined
                || self.runs_in_project
                || before.trim_end_matches('f').trim_end().ends_with(['/', '+'])
                || text.starts_with('/')
                || JOINS.is_match(before_open_bracket(before))
                || self.has_anchor(literal.as_str());
            let is_anchored = has_anchor || is_joined || self.runs_in_project;
            let is_module = (is_import && text.starts_with('.')) || before.contains("require_relative");
            let purpose = match purpose {
                Purpose::Read if is_anchored && !is_tied && !is_module => Purpose::ReadEither,
                other => other,
            };
            // `HERE / "data" / "gold"` and `join(HERE, "data", "gold")` are one path.
            let mut spellings = vec![inner(literal)];
            for pair in literals[at..].windows(2).take(3) {
                if !line[pair[0].end()..pair[1].start()].chars().all(|c| " /,+f".contains(c)) {
                    break;
                }
                spellings.insert(0, format!("{}/{}", spellings[0], inner(&pair[1])));
            }
            if is_module {
                spellings.extend(
                    ["js", "mjs", "cjs", "ts", "json", "rb"].map(|ending| format!("{text}.{ending}")),
                );
            }
            // Perl's `open` takes the mode in the same string.
            spellings.extend(text.strip_prefix('<').map(|path| path.trim_start().to_owned()));
            self.add(spellings, is_anchored || is_module, purpose);
            // It may be a command line.
            for word in text
                .split_whitespace()
                .filter(|word| word.len() < text.len() && word.contains('.') && !word.contains(".md"))
            {
                self.add(vec![word.to_owned()], is_anchored, purpose);
            }
        }
    }
}

/// The code before the last bracket that is still open at its end.
fn before_open_bracket(code: &str) -> &str {
    let mut depth = 0;
    let opens = |c: char| {
        depth += i32::from(")]".contains(c)) - i32::from("([".contains(c));
        depth < 0
    };
    &code[..code.rfind(opens).unwrap_or(0)]
}

fn is_written_word(words: &[&str], at: usize) -> bool {
    let mut before = words[..at].iter().rev();
    before
        .find(|word| !["-a", "-p", "-f", "-rf"].contains(word))
        .is_some_and(|word| SHELL_WRITER.is_match(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the mention that reads `name` is anchored, if there is one.
    fn anchoring(text: &str, syntax: Syntax, name: &str) -> Option<bool> {
        let names_it =
            |it: &Mention| it.spellings.iter().any(|text| text.trim_start_matches(['*', '/']) == name);
        let mut read = mentions(text, syntax, false).into_iter().filter(|it| it.purpose != Purpose::Write);
        read.find(names_it).map(|it| it.is_anchored)
    }

    #[test]
    fn a_shell_script_s_words_are_anchored_by_its_folder() {
        for (text, expected) in [
            ("cat gold", Some(false)),
            ("cat \"$(dirname \"$0\")/gold\"", Some(true)),
            ("cat ${0%/*}/gold", Some(true)),
            ("cd $(dirname $0); cat gold", Some(true)),
            ("(cd $(dirname $0); ls)\ncat gold", Some(false)),
            ("d=$(cd \"$(dirname \"${BASH_SOURCE[0]}\")\" && pwd)\ncat \"$d/gold\"", Some(true)),
            ("d=$(dirname $0)\npython run.py gold | diff - $d/other", Some(false)),
            ("for f in gold other; do\ncat $METAHARNESS_PROJECT_DIR/$f\ndone", Some(true)),
            ("echo 1 >> $METAHARNESS_PROJECT_DIR/gold", None),
            ("out=$METAHARNESS_PROJECT_DIR/gold\necho 1 | tee -a $out", None),
            ("python -c \"open(os.environ['METAHARNESS_PROJECT_DIR'] + '/gold')\"", Some(true)),
            ("# cat gold", None),
            ("#include \"gold\"", Some(false)),
            ("cd $(dirname $0)\necho no gold here", None),
            ("cd $(dirname $0)\necho reading; cat gold", Some(true)),
            ("cd $(dirname $0)\necho $(cat gold)", Some(true)),
        ] {
            assert_eq!(anchoring(text, Syntax::Shell, "gold"), expected, "{text}");
        }
    }

    #[test]
    fn code_names_paths_in_quotes_and_imports() {
        let here = "HERE = Path(__file__).parent\n";
        for (text, name, expected) in [
            ("open('gold')", "gold", Some(false)),
            ("gold = 1", "gold", None),
            ("path = join(\n  HERE,\n  'data',\n  'gold',\n)\nopen('other')", "data/gold", Some(true)),
            ("path = join(\n  HERE,\n  'data',\n)\nopen('gold')", "gold", Some(false)),
            ("np.load(HERE / 'data' / 'gold.npy')", "data/gold.npy", Some(true)),
            ("names = ['gold']\nfor name in names:\n  open(HERE / name)", "gold", Some(true)),
            ("a = open(HERE / 'x').read()\nb = a == open('gold').read()", "gold", Some(false)),
            ("open(f'{HERE}/gold_{split}.txt')", "gold_*.txt", Some(true)),
            ("LOG = HERE / 'gold'\nopen(LOG, 'a')", "gold", None),
            ("open(HERE / 'gold').read().split('x')", "gold", Some(true)),
            ("(HERE / 'gold').open('w')", "gold", None),
            ("print({'gold': row['gold'], 'b': row.get('gold')})", "gold", None),
            ("for name in ['gold']:\n  open(HERE / name)", "gold", Some(true)),
            ("subprocess.run(['sh', 'tool', join(HERE, 'gold')])", "gold", Some(true)),
            ("subprocess.run(['cat', 'gold'], cwd=HERE)", "gold", Some(true)),
            ("import os, helper as h", "helper.py", Some(true)),
            ("import os; from lib.answers import A", "lib/answers.py", Some(true)),
            ("sys.path.insert(0, '.')\nimport helper", "helper.py", Some(false)),
            ("File.read(\"#{__dir__}/gold\")", "gold", Some(true)),
            ("require_relative 'gold'", "gold.rb", Some(true)),
            ("read(\"$(@__DIR__)/gold\")", "gold", Some(true)),
            ("open(F, \"$ENV{METAHARNESS_PROJECT_DIR}/gold\")", "gold", Some(true)),
            ("use strict; use Lib::Gold qw(a);", "Lib/Gold.pm", Some(true)),
            ("const a = require('./gold')", "./gold.js", Some(true)),
        ] {
            assert_eq!(anchoring(&format!("{here}{text}"), Syntax::Code, name), expected, "{text}");
        }
    }
}
