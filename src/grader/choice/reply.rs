//! Reads which option a reply chooses. It never looks at the right one, so a reply cannot pass by naming several.

use std::sync::LazyLock;

use regex::Regex;

use super::options::{Options, only};
use crate::grader::normalized::normalize;
use crate::grader::words::has_whole;
use crate::input::fixed_regex;

/// A reply up to this many bytes longer than an option's text may choose it by mentioning it.
const SHORT_REPLY: usize = 80;
/// How many of a reply's last statements are read, and how many bytes of each.
const MOST_STATEMENTS: usize = 20;
const LONGEST_STATEMENT: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Pick {
    One(usize),
    /// It hedges, or contradicts itself.
    Several,
    None,
}

macro_rules! regex {
    ($($part:expr),+) => {{
        static REGEX: LazyLock<Regex> = LazyLock::new(|| fixed_regex(concat!($($part),+)));
        &*REGEX
    }};
}

pub(super) fn read_reply(reply: &str, options: &Options) -> Pick {
    let reply = reply.rsplit("</think>").next().unwrap_or_default();
    if reply.contains("<think>") {
        return Pick::None;
    }
    let reader = Reader { options, plain: options.with_texts(without_markup) };
    let text = without_markup(reply);
    let whole = reader.alone(&text).or_else(|| reader.by_text(&text));
    whole.or_else(|| reader.stated(&text)).or_else(|| reader.unstated(&text)).unwrap_or(Pick::None)
}

/// Without Markdown's and LaTeX's marks. A box becomes a statement.
fn without_markup(text: &str) -> String {
    let text = regex!(r"\\(?:text|textbf|mathrm|mathbf)\s*\{([^{}]*)\}").replace_all(text, "$1");
    let boxed = regex!(r"\\boxed\s*\{((?:[^{}]|\{[^{}]*\})*)\}|(?s:<answer>(.*?)</answer>)");
    let text = boxed.replace_all(&text, " final answer: $1$2");
    let text = regex!(r"\*\*|__|[`$]|\\[()\[\]]").replace_all(&text, "");
    text.replace('（', "(").replace('）', ")").replace('：', ":").trim().to_owned()
}

/// A label at the start of a text.
struct Label<'t> {
    option: usize,
    /// Whether it has brackets or a word such as "option", so that it cannot be a word itself.
    is_marked: bool,
    rest: &'t str,
}

struct Reader<'a> {
    options: &'a Options,
    /// The same, without markup.
    plain: Options,
}

impl Reader<'_> {
    fn label<'t>(&self, text: &'t str) -> Option<Label<'t>> {
        let found = regex!(
            r#"^[\s*_"'“#>]*((?i:option|choice|letter)\s+|选项)?([(\[{])?\s*([A-Za-z]|[0-9]{1,2})(?-u:\b)"#,
            r#"(\s*[)\]}])?[*_"”]*"#
        )
        .captures(text)?;
        let name = &found[3];
        let rest = &text[found[0].len()..];
        let is_marked = [1, 2, 4].iter().any(|&group| found.get(group).is_some());
        // As in "I'd", "e.g.", "B-cell", "C++" and "a dog".
        let is_in_word = regex!(r"^(?:['’.-]\w|[+=\p{Latin}]|\s+=)").is_match(rest);
        let is_word = match name {
            "A" | "I" => {
                regex!(r"^ +\w").is_match(rest)
                    && !regex!(r"^ +(?:because|since|as|is|and|or|which|seems|looks)\b").is_match(rest)
            }
            _ => {
                !name.starts_with(char::is_uppercase) && !regex!(r"^[.:]?[ \t]*(?:\n|$| or )").is_match(rest)
            }
        };
        let option = self.options.by_label(name)?;
        let is_sure = found.get(4).is_some() || self.after_own_text(option, rest).is_some();
        (is_sure || (!is_in_word && (is_marked || !is_word))).then_some(Label { option, is_marked, rest })
    }

    /// What follows an option's text, if `rest` begins with that.
    fn after_own_text<'t>(&self, option: usize, rest: &'t str) -> Option<&'t str> {
        let own = self.plain.texts.get(option)?.trim().trim_end_matches('.');
        let rest = rest.trim_start_matches(['.', ':', ',', ' ', '(', '"']);
        let rest = rest.strip_prefix("- ").unwrap_or(rest);
        let (start, after) = rest.split_at_checked(own.len())?;
        let is_whole = !own.is_empty() && !after.starts_with(char::is_alphanumeric);
        (is_whole && start.eq_ignore_ascii_case(own)).then(|| after.trim_start_matches([')', '"']))
    }

    /// For a text that is a label and no more.
    fn alone(&self, text: &str) -> Option<Pick> {
        let label = self.label(text)?;
        label.rest.trim_matches(['.', '。', '\'', ' ']).is_empty().then_some(Pick::One(label.option))
    }

    /// For a text that is an option's text and no more.
    fn by_text(&self, text: &str) -> Option<Pick> {
        let forms =
            [text, text.trim().trim_end_matches(['.', '}']).trim_matches(['"', '\'', '“', '”', '*', ' '])];
        let found = forms.iter().map(|text| self.plain.by_text(text)).find(|found| !found.is_empty())?;
        let is_one = found.iter().all(|&other| self.options.are_same(found[0], other));
        Some(if is_one { Pick::One(found[0]) } else { Pick::Several })
    }

    /// The option with which `text` begins, by its label or by its text.
    fn leading(&self, text: &str) -> Option<Pick> {
        let text = &text[..text.floor_char_boundary(LONGEST_STATEMENT)];
        let line = text.lines().next()?;
        let sentence = regex!(r"[.!](?:\s|$)|。|,? (?:because|since)\b").split(line).next()?;
        let Some(label) = self.label(text) else {
            return self.by_text(line).or_else(|| self.by_text(sentence));
        };
        // "B cells" is a text, although it begins like a label.
        let is_longer = !label.is_marked && self.alone(sentence).is_none();
        let by_text = || self.by_text(line).or_else(|| self.by_text(sentence));
        is_longer.then(by_text).flatten().or_else(|| Some(self.unless_hedged(&label)))
    }

    fn unless_hedged(&self, label: &Label) -> Pick {
        let own = self.after_own_text(label.option, label.rest);
        let rest = own.unwrap_or(label.rest);
        let sentence =
            regex!(r"[.!](?:\s|$)|[\n。]").split(rest.trim_start_matches('.')).next().unwrap_or_default();
        let is_other = |option: usize| !self.options.are_same(option, label.option);
        let is_other_text =
            |text: &str| matches!(self.by_text(text), Some(Pick::One(other)) if is_other(other));
        // In "B, and A is wrong", the second is no answer.
        let is_rival = |text: &str| match self.label(text) {
            Some(other) => {
                let is_subject = regex!(r"^ +(?:is|are|was|would|does|has|can)\b").is_match(other.rest);
                is_other(other.option) && !is_subject
            }
            None => false,
        };
        let next = regex!(r"^(?:[ \t,/&;(]|\band\b|或|和|、)+").find(rest).map(|joint| &rest[joint.end()..]);
        let doubt = regex!(
            r"(?i)(?:\bor|\b(?:could|might|may)(?: also| equally)? be|\b(?:maybe|possibly|perhaps))",
            r"(?:,? (?:maybe|possibly|perhaps|else|even))?,? +"
        );
        let is_hedge = |text: &str| {
            doubt
                .find_iter(text)
                .any(|word| is_rival(&text[word.end()..]) || is_other_text(&text[word.end()..]))
        };
        // An explanation may rule others out, as in "B, not A or C".
        let claim =
            regex!(r"(?i)\b(?:not|because|since|than|neither)\b").split(sentence).next().unwrap_or_default();
        let afterthought =
            regex!(r"(?i)^[^.\n]*[.\n]+\s*((?:or|but|maybe|perhaps|it (?:could|might|may))\b[^.\n]*)");
        let second_thought =
            regex!(r"(?i)\b(?:wait|actually|but)\b(?:[^\n]{0,40}?\b(?:it is|it's|it should be) |, )");
        let is_new_answer = |text: &str| {
            let rival = self.label(text).filter(|other| is_other(other.option));
            let after = rival.map(|it| self.after_own_text(it.option, it.rest).unwrap_or(it.rest));
            after.is_some_and(|after| regex!(r"^[ \t]*(?:[.!\n]|$)").is_match(after))
        };
        let correction = regex!(r"^ +is (?:wrong|incorrect)[,;] ").find(label.rest);
        let is_withdrawn = correction.is_some_and(|it| {
            self.label(&label.rest[it.end()..]).is_some_and(|other| is_other(other.option))
        }) || second_thought
            .find_iter(rest)
            .any(|found| is_new_answer(&rest[found.end()..]))
            || matches!(rest.lines().nth(1).and_then(|line| self.alone(line)), Some(Pick::One(other)) if is_other(other));
        let is_several = is_withdrawn
            || next.is_some_and(is_rival)
            || (own.is_none() && is_other_text(sentence.trim_start_matches([':', ' '])))
            || is_hedge(claim)
            || afterthought.captures(rest).is_some_and(|found| is_hedge(&found[1]));
        if is_several { Pick::Several } else { Pick::One(label.option) }
    }

    /// What statements such as "the answer is B" come to. A later one must agree, or say that it is the final word.
    fn stated(&self, text: &str) -> Option<Pick> {
        let before = regex!(
            r#"(?i)(?:\b(?:answer|(?:correct|best|right|final|closest|my) (?:option|choice))(?: (?:to|for) (?:this|the|your) question| here)?"#,
            r#"["']?(?:\s*(?::|=|\b(?:is|would be|should be|must be|will be|seems to be|appears to be)\b)|[ \t]*\n| - )"#,
            r#"|"(?:choice|option|label)":|\b(?:I|I'd|I'll|I would|I will) (?:choose|pick|select|say|go with)\b|答案[是为]?|故选)"#,
            r"(?:[\s:,]|\b(?:therefore|thus|then|clearly|definitely|probably|most likely|likely|indeed|actually|either|final answer:))*"
        );
        let after = regex!(
            r"(?:(?i:option|choice) )?\(?(?-u:\b)[A-Z]\)? is (?:the )?(?:correct|right|best)(?: answer| option| choice| one)?\s*(?:[.!]|$)",
            r"|(?:(?i:option|choice) )?\(?(?-u:\b)[A-Z]\)? is the (?:(?:correct|right|best) )?(?:answer|option|choice)\b"
        );
        let starts: Vec<(usize, usize)> = before.find_iter(text).map(|it| (it.start(), it.end())).collect();
        let starts = &starts[starts.len().saturating_sub(MOST_STATEMENTS)..];
        let denial = regex!(
            r"(?i)(?:\b(?:wrong|incorrect|not the|not an?)|(?:n['’]t|\bnot|\bmight) (?:think|believe|say)(?: that)? the) $"
        );
        let is_denied = |start: usize| denial.is_match(&text[..start]);
        let picks = starts.iter().filter(|(start, _)| !is_denied(*start));
        let picks: Vec<(usize, Pick)> =
            picks.filter_map(|&(_, end)| Some((end, self.leading(&text[end..])?))).collect();
        let Some(&(end, last)) = picks.last() else {
            let is_in_list = |start: usize| regex!(r"(?:\bn?or|\band|/) ?$").is_match(&text[..start]);
            let praised = after.find_iter(text).map(|found| match self.label(found.as_str()) {
                Some(label) if !is_in_list(found.start()) => Pick::One(label.option),
                _ => Pick::Several,
            });
            return praised.reduce(|a, b| if a == b { a } else { Pick::Several });
        };
        let revision = regex!(
            r"(?i)\b(?:wait|actually|however|but|instead|correct(?:ion|ed)|mistake|sorry|final(?:ly)?|therefore|thus|hence|so|re-?(?:consider|check|evaluat)\w*|second thought)\b"
        );
        let rival = picks.iter().rev().find(|(_, pick)| *pick != last);
        let is_settled = rival.is_none_or(|&(start, _)| revision.is_match(&text[start..end]));
        Some(if is_settled { last } else { Pick::Several })
    }

    /// For a reply without a statement: the option with which it begins or ends, or the only one that it mentions.
    fn unstated(&self, text: &str) -> Option<Pick> {
        let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
        let is_heading = |label: &Label| label.is_marked || !regex!(r"^ +\w").is_match(label.rest);
        let heads: Vec<Label> = lines.iter().filter_map(|line| self.label(line).filter(is_heading)).collect();
        let is_list = heads.iter().any(|label| label.option != heads[0].option);
        let alone = only(lines.iter().enumerate().filter_map(|(at, line)| Some((at, self.alone(line)?))));
        if let Some((_, pick)) = alone.filter(|(at, _)| *at == 0 || at + 1 == lines.len()) {
            return Some(pick);
        }
        if is_list {
            return Some(Pick::Several);
        }
        let negation = regex!(
            r"(?i)^error\b|\b(?:not|no|never|neither|cannot|wrong|incorrect|false|except|anything but|eliminat\w*|rule[ds]? out)\b|n['’]t\b"
        );
        if let Some(label) = self.label(text) {
            let rest = self.after_own_text(label.option, label.rest).unwrap_or(label.rest);
            // "B is wrong" and "Option A says" begin with a label too.
            if !regex!(r"^ +(?:is|are|was|would|does|can|says|states|seems)\b").is_match(rest) {
                let pick = self.leading(text);
                if is_heading(&label) || rest.len() < label.rest.len() || pick == Some(Pick::Several) {
                    return pick;
                }
            }
        }
        let is_short = |extra: usize| text.len() <= SHORT_REPLY + extra;
        let mentions = regex!(r"\([A-Z]\)|(?i:option|choice) \(?[A-Z]\b|\b[A-Z]\b").find_iter(text);
        let labels = mentions.filter_map(|found| self.label(&text[found.start()..]));
        let is_meant =
            |it: &Label| it.is_marked || is_short(0) || self.after_own_text(it.option, it.rest).is_some();
        let mut named: Vec<usize> = labels.filter(is_meant).map(|it| it.option).collect();
        let mut rest = normalize(text);
        let mut by_length: Vec<(usize, String)> =
            self.plain.texts.iter().map(|it| normalize(it)).enumerate().collect();
        // "New York" mentions no "York".
        by_length.sort_by_key(|(_, own)| std::cmp::Reverse(own.len()));
        for (option, own) in by_length {
            let own = own.trim_end_matches('.');
            if !own.is_empty() && is_short(own.len()) && has_whole(&rest, own) {
                named.push(option);
                rest = rest.replace(own, " ");
            }
        }
        let first = *named.first()?;
        if named.iter().any(|&other| !self.options.are_same(first, other)) {
            return Some(Pick::Several);
        }
        (!negation.is_match(&rest)).then_some(Pick::One(first))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pick(reply: &str, choices: &[&str]) -> Pick {
        read_reply(reply, &Options::of(&json!({"choices": choices}), &[]).unwrap())
    }

    const CITIES: [&str; 4] = ["York", "New York", "Paris", "Rome"];

    #[test]
    fn a_reply_chooses_in_the_ways_that_models_write() {
        for reply in [
            "B",
            "b",
            " (B).\n",
            "**B**",
            "[B]",
            "B) New York",
            "B. New York\n\nIt is larger than Paris.",
            "B New York",
            "Option B",
            "new york.",
            "It's New York, of course.",
            "I think it's B.",
            "Answer: B",
            "answer: (b)",
            "**Answer:** B",
            "## Answer\nB",
            "The answer is B because A is a town.",
            "The answer is B, and A is wrong.",
            "The answer is B, not A or C.",
            "The answer is: \"New York\".",
            "A city that large is not (A) or (C). So the answer is (B).",
            "(A) is small.\n(B) is large.\nThe correct option is **(B) New York**.",
            "The answer is (A). Wait, that is a town. The answer is (B).",
            "The final answer is $\\boxed{\\text{B}}$.",
            "<think>The answer is A.</think>B",
            "<answer>B</answer>",
            "{\"reason\": \"not (A)\", \"answer\": \"B\"}",
            "I'd go with B.",
            "A is small, so B is the correct answer.",
            "A. too small\nC. in France\n\nB",
            "答案是B。",
            "The answer is (B). New York is not a capital.",
            "The answer is B.\n\nActually, A and C are both smaller.",
            "The answer is B.\n\nRome looks tempting. But, option C names a capital.",
            "It raises an error, so B.",
            "Of the four cities that the question lists, the one that has by far the most people living in it is B. New York.",
        ] {
            assert_eq!(pick(reply, &CITIES), Pick::One(1), "{reply}");
        }
    }

    #[test]
    fn a_reply_that_hedges_or_contradicts_itself_chooses_nothing() {
        for reply in [
            "A or B",
            "B or C",
            "B, C",
            "B/C",
            "A B C D",
            "(A) (B) (C) (D)",
            "A\nB\nC\nD",
            "A. York\nB. New York\nC. Paris\nD. Rome",
            "York or Paris",
            "B. Paris",
            "The answer is (B) Paris.",
            "The answer is B or C.",
            "The answer is either (B) or (C).",
            "The answer is (B) New York or (C) Paris.",
            "The answer is B and C.",
            "The answer is B (or maybe C).",
            "The answer is B. Or maybe C.",
            "The answer is B, but it could also be C.",
            "The answer is A. The answer is B.",
            "If it means size, the answer is B; otherwise the answer is C.",
            "A is correct. B is correct.",
            "One might think the answer is B, but it is C.",
            "Answer: B\n\nWait, that's wrong. It is C.",
            "B. No wait, C.",
            "Answer: (B) is incorrect, (C) is right",
            "Answer: B\nC\nD\nA",
            "A or B is correct.",
        ] {
            assert_eq!(pick(reply, &CITIES), Pick::Several, "{reply}");
        }
        for reply in [
            "",
            "E",
            "AB",
            "I don't know.",
            "A good question.",
            "The answer is a city.",
            "The answer is not B.",
            "It isn't Paris.",
            "I don't think the answer is B.",
            "Anything but B",
            "Error: rate limit (plan B)",
            "(B) is wrong.",
            "<think>The answer is B",
        ] {
            assert_eq!(pick(reply, &CITIES), Pick::None, "{reply}");
        }
    }

    #[test]
    fn a_text_that_looks_like_a_label_is_a_text() {
        let cells = ["T cells", "A virus", "B cells", "Aa", "AA"];
        for (reply, option) in [
            ("B cells", 2),
            ("The answer is B cells.", 2),
            ("The answer is a virus.", 1),
            ("AA", 4),
            ("B", 1),
        ] {
            assert_eq!(pick(reply, &cells), Pick::One(option), "{reply}");
        }
        assert_eq!(pick("aa", &cells), Pick::Several);
        assert_eq!(pick("The answer is 12.", &["1", "2", "12"]), Pick::One(2));
        assert_eq!(pick("The answer is 1.5", &["1", "5"]), Pick::None);
        assert_eq!(pick("The answer is (C) Both A and B.", &["x", "y", "Both A and B"]), Pick::One(2));
    }
}
