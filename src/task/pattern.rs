//! Finds a score with a `metric` task's pattern, and notices when the pattern has missed part of it.

use std::borrow::Cow;
use std::ops::Range;

use regex::{Captures, Regex};
use regex_syntax::ast::{self, Ast};

use super::number::{
    NUMBER, ends_with_minutes, has_doubtful_comma, may_go_on, number_around, number_in, split_number,
    value_of,
};
use crate::config::number_pattern;
use crate::process::{Finished, clip};

/// A pattern whose group finds a number.
pub(super) struct NumberPattern {
    regex: Regex,
    /// Where each group stands in the pattern's text.
    groups: Vec<Range<usize>>,
    /// The same pattern with a group that takes any number, finite or not.
    loose: Option<Regex>,
}

/// What a pattern found.
#[derive(Debug)]
pub(super) struct Found {
    /// The score, or why there is none.
    pub score: Result<f64, String>,
    /// It has no figures, so that it is the same for every trial.
    pub warning: Option<String>,
}

/// What has been seen of a standard output so far. The last match may lie in the part of a long one that is not kept.
#[derive(Default)]
pub(super) struct Seen {
    matches: usize,
    last_match: String,
    /// The last line after that one which only the loose pattern matches.
    near_match: String,
}

struct GroupSpans(Vec<Range<usize>>);

impl ast::Visitor for GroupSpans {
    type Output = Vec<Range<usize>>;
    type Err = ();

    fn visit_pre(&mut self, node: &Ast) -> Result<(), ()> {
        if let Ast::Group(group) = node
            && group.is_capturing()
        {
            self.0.push(group.span.start.offset..group.span.end.offset);
        }
        Ok(())
    }

    fn finish(self) -> Result<Self::Output, ()> {
        Ok(self.0)
    }
}

/// The first group that took part in a match: its index among the groups, and where its text is.
fn group_of(captures: &Captures) -> Option<(usize, Range<usize>)> {
    captures.iter().skip(1).enumerate().find_map(|(index, group)| Some((index, group?.range())))
}

impl NumberPattern {
    pub fn new(pattern: &str) -> Result<Self, String> {
        let regex = number_pattern(pattern, "`pattern`")?;
        let tree = ast::parse::Parser::new().parse(pattern).map_err(|error| error.to_string())?;
        let groups = ast::visit(&tree, GroupSpans(Vec::new())).map_err(|()| "`pattern` cannot be read")?;
        let mut this = Self { regex, groups, loose: None };
        let any = format!(r"([-+]?(?i:\b(?:nan|inf|infinity|none|null|n/a)\b)|{NUMBER})");
        this.loose = number_pattern(&this.with_group(0, &any), "").ok();
        Ok(this)
    }

    /// The pattern's text before and after a group.
    fn around(&self, group: usize) -> (&str, &str) {
        let text = self.regex.as_str();
        (&text[..self.groups[group].start], &text[self.groups[group].end..])
    }

    fn with_group(&self, group: usize, new: &str) -> String {
        let (before, after) = self.around(group);
        format!("{before}{new}{after}")
    }

    /// `text` without colour codes, unless the pattern needs them.
    fn plain<'t>(&self, text: &'t str) -> Cow<'t, str> {
        if !text.contains('\x1b') {
            return text.into();
        }
        let plain = console::strip_ansi_codes(text);
        if !self.regex.is_match(&plain) && self.regex.is_match(text) { text.into() } else { plain }
    }

    /// Takes note of a line of the standard output.
    pub fn follow(&self, seen: &mut Seen, line: &str) {
        let line = self.plain(line);
        let matches = self.regex.find_iter(&line).count();
        if matches > 0 {
            *seen = Seen { matches: seen.matches + matches, last_match: line.into(), ..Seen::default() };
        } else if self.loose.as_ref().is_some_and(|loose| loose.is_match(&line)) {
            seen.near_match = line.into();
        }
    }

    /// How often it matches in both streams.
    pub fn count(&self, finished: &Finished, seen: &Seen) -> usize {
        let count = |text: &str| self.regex.find_iter(&self.plain(text)).count();
        // A pattern that spans lines is only found in the whole text.
        count(&finished.stdout).max(seen.matches) + count(&finished.stderr)
    }

    /// Reads the last match in the standard output, or else in the standard error.
    pub fn read(&self, finished: &Finished, seen: &Seen) -> Found {
        let streamed = format!("{}\n{}", seen.last_match, seen.near_match);
        let texts = [finished.stdout_tail(), &streamed, finished.stderr_tail()];
        if let Some(found) = texts.into_iter().find_map(|text| self.last_in(text)) {
            return found;
        }
        if let Some(found) = self.last_in(&finished.stderr) {
            let warning = format!(
                "`{}` matches only near the start of a standard error that is too long to keep, so a later match \
                 may have been missed; add `2>&1` to the command",
                self.regex
            );
            return Found { warning: Some(warning), ..found };
        }
        let near =
            texts.into_iter().find_map(|text| self.near_match(&self.plain(text), 0).map(str::to_owned));
        let hint = near.map_or(String::new(), |near| {
            format!("; its group does not take `{near}`, which `{}` would", self.with_group(0, r"(\S+)"))
        });
        Found { score: Err(format!("nothing it printed matches `{}`{hint}", self.regex)), warning: None }
    }

    /// The last number from `start` on that stands where the pattern expects one.
    fn near_match<'t>(&self, text: &'t str, start: usize) -> Option<&'t str> {
        let rest = &text[start..];
        let (_, range) = group_of(&self.loose.as_ref()?.captures_iter(rest).last()?)?;
        Some(&rest[range])
    }

    fn last_in(&self, text: &str) -> Option<Found> {
        let text = self.plain(text);
        let captures = self.regex.captures_iter(&text).last()?;
        let Some((group, range)) = group_of(&captures) else {
            let why = format!("no group takes part in the last match of `{}`", self.regex);
            return Some(Found { score: Err(why), warning: None });
        };
        let found = self.read_group(&text, group, range.clone());
        // What is left of a number that the group has cut is no later number.
        let number_end = number_around(&text, range, false).map_or(0, |number| number.end);
        let Some(later) = self.near_match(&text, captures.get_match().end().max(number_end)) else {
            return Some(found);
        };
        // Without a word in it, a pattern picks its number by its form, and means to pass over the others.
        let has_label = self.with_group(0, "").as_bytes().windows(2).any(|it| it.iter().all(is_letter));
        let better = self.with_group(0, r"(\S+)");
        let warning = format!(
            "`{}` passes over a later value that its group does not take, so an earlier one is the score; \
             `{better}` reads the last",
            self.regex
        );
        // A log may well end with a figure that it has no value for, so that is no reason to give no score.
        let is_absent = ["none", "null", "n/a"].iter().any(|word| later.eq_ignore_ascii_case(word));
        Some(match (value_of(later), has_label) {
            (None, true) if is_absent => Found { warning: Some(warning), ..found },
            (None, false) if is_absent => found,
            (None, true) => Found {
                score: Err(format!("its last value is `{later}`, which is not finite")),
                warning: None,
            },
            (Some(_), false) => found,
            _ => Found { warning: Some(warning), ..found },
        })
    }

    /// Reads the text of a group, which stands at `range`.
    fn read_group(&self, text: &str, group: usize, range: Range<usize>) -> Found {
        let captured = text[range.clone()].trim();
        let token = number_in(captured);
        let own = token.and_then(value_of);
        let (before, after) = self.around(group);
        // A pattern that spells out what is next to its group, as `(\d+)\.\d+` does, means to stop there.
        let looks_back = before.is_empty()
            || (before.ends_with(['*', '+', '?', '}', '.']) || before.ends_with(r"\b"))
                && !["-?", r"\."].iter().any(|end| before.ends_with(end));
        let looks_on = ![r"\.", ",", "e", "E", r"\d", "[", "(", ":"].iter().any(|it| after.starts_with(it));
        let whole = number_around(text, range.clone(), looks_back)
            .map(|whole| whole.start..if looks_on { whole.end } else { whole.end.min(range.end) })
            .filter(|whole| whole.start < range.start || whole.end > range.end)
            .filter(|whole| value_of(&text[whole.clone()]) != own);
        if let Some(whole) = whole {
            return self.read_cut(text, group, whole, own.map(|own| (captured, own)));
        }
        let Some((token, score)) = token.zip(own) else {
            return Found { score: Err(self.explain(group, captured)), warning: None };
        };
        let warning = if has_doubtful_comma(token) {
            Some(format!(
                "`{}` finds a number with one comma, which is taken to separate thousands; print it without",
                self.regex
            ))
        } else if after.is_empty() && captured.ends_with(token) && may_go_on(token, &text[range.end..]) {
            Some(format!(
                "`{}` may read only the start of a number such as `0,25`, `1:30` or `1.2M`; print a plain number and \
                 use `{}`, or add what follows the number to the pattern",
                self.regex,
                self.with_group(group, r"(\S+)")
            ))
        } else if text[range.end..].starts_with('s') && ends_with_minutes(&text[..range.start]) {
            Some(format!(
                "`{}` reads only the seconds of a time such as `1m30s`; print the whole time in seconds",
                self.regex
            ))
        } else {
            None
        };
        Found { score: Ok(score), warning }
    }

    /// Reads the number at `whole`, of which the group took only the `part` with this text and value.
    fn read_cut(&self, text: &str, group: usize, whole: Range<usize>, part: Option<(&str, f64)>) -> Found {
        let token = &text[whole.clone()];
        let before = &text[..whole.start];
        // No cell of a table begins with a zero, as the groups of `2,400,000` may.
        let may_be_cells = token.contains(',')
            && !token.contains(",0")
            && (before.is_empty() || before.ends_with(['\n', ',']));
        let meant = part.filter(|(part, _)| {
            let is_rounded = part.contains('.') && token.starts_with(part) && !token.contains(['e', 'E']);
            may_be_cells || is_rounded
        });
        let reads_it = |pattern: &String| {
            let last = |regex: Regex| group_of(&regex.captures_iter(text).last()?);
            let range = number_pattern(pattern, "").ok().and_then(last);
            range.and_then(|(_, range)| number_in(&text[range])).and_then(value_of) == value_of(token)
        };
        let groups = [r"(\S+)", r"[\s=:](\S+)", r"([-+]?[0-9][0-9.,]*(?:[eE][-+]?[0-9]+)?)"];
        let better = groups.iter().map(|new| self.with_group(group, new)).find(reads_it);
        let warning = format!(
            "`{}` takes only a part of the number, and the {} is the score; use a pattern such as `{}`",
            self.regex,
            if meant.is_some() { "part" } else { "whole number" },
            better.as_deref().unwrap_or(r"loss: (\S+)")
        );
        let score = meant.map(|(_, value)| value).or(value_of(token));
        Found { score: score.ok_or(format!("`{token}` is not a finite number")), warning: Some(warning) }
    }

    /// Why a group's text is no score, with a pattern that would read it if there is one.
    fn explain(&self, group: usize, captured: &str) -> String {
        let problem = format!("`{}` is not a finite number", clip(captured, 200));
        let Some((sign, token, rest)) = split_number(captured) else { return problem };
        let unit = rest.trim_end_matches([',', ';', '.', ')', ']', '}', '\'', '"']);
        let is_unit = !unit.is_empty() && !unit.starts_with([',', '.', ':']) && unit.len() <= 12;
        if value_of(token).is_none() || !(is_unit || (unit.is_empty() && !sign.is_empty())) {
            return problem;
        }
        let new = format!("{}([-+.0-9eE]+){}", regex::escape(sign), regex::escape(unit));
        format!("{problem}; to read {token}, use the pattern `{}`", self.with_group(group, &new))
    }
}

fn is_letter(byte: &u8) -> bool {
    byte.is_ascii_alphabetic() || !byte.is_ascii()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(pattern: &str, text: &str) -> Found {
        NumberPattern::new(pattern).unwrap().last_in(text).unwrap()
    }

    #[test]
    fn a_number_is_read_among_punctuation_and_colours() {
        for text in [
            "loss=3, loss=0.25, done",
            "50%|## | 1/2 [00:01<00:01, loss=0.5]\r100%|####| 2/2 [00:02<00:00, loss=0.25]",
            "{loss=0.25}",
            "loss='0.25',",
            "loss=0.25,acc=0.9",
            "loss=tensor(0.2500, grad_fn=<Mean>)",
            "loss=np.float64(0.25)}",
            "loss=[0.25]",
            "loss=2.5e-1.",
            "\x1b[1mloss\x1b[0m=\x1b[1;32m0.25\x1b[0m",
        ] {
            let found = read(r"loss=(\S+)", text);
            assert_eq!((found.score, found.warning), (Ok(0.25), None), "{text}");
        }
        assert_eq!(read(r"n=(\S+)", "n=2,400,000").score, Ok(2.4e6));
        assert!(read(r"n=(\S+)", "n=2,400").warning.unwrap().contains("thousands"));
    }

    #[test]
    fn what_is_not_one_number_is_no_score() {
        for text in
            ["nan", "-inf]", "1e999", "0,25", "1.2.3", "[0.25, 0.5]", "(1, 2)", "3/4", "1:30", "v2", "1,2,3"]
        {
            assert!(read(r"loss=(\S+)", &format!("loss=3\nloss={text}")).score.is_err(), "{text}");
        }
    }

    #[test]
    fn for_a_unit_a_pattern_that_works_is_suggested() {
        for (text, value) in [("x: 71%", 71.0), ("x: 12ms,", 12.0), ("x: $1.50", 1.5), ("x: 3.5it/s]", 3.5)] {
            let why = read(r"x: (\S+)", text).score.unwrap_err();
            let found = read(why.rsplit('`').nth(1).unwrap(), text);
            assert_eq!((found.score, found.warning), (Ok(value), None), "{why}");
        }
    }

    #[test]
    fn a_number_that_the_group_cuts_is_read_whole_with_a_better_pattern() {
        for (pattern, text, value) in [
            ("loss: ([0-9.]+)", "loss: 4e-05", 4e-5),
            ("loss: ([0-9.]+)", "loss: 1.e-05", 1e-5),
            ("loss: ([0-9.e]+)", "loss: 4e-05", 4e-5),
            ("loss: ([0-9.]+)", "loss: 2,400,000", 2.4e6),
            ("([0-9.]+) ops", "2,400,000 ops", 2.4e6),
            ("([0-9.]+)", "loss: 4e-05", 4e-5),
            (r"acc (\d+)", "acc 0.93", 0.93),
            (r"(\d+)%", "acc 71.5%", 71.5),
            (r"reward\D*([0-9.]+)", "reward: -3.5", -3.5),
            (r"loss.*([0-9.]+)", "loss: 0.125", 0.125),
        ] {
            let found = read(pattern, text);
            assert_eq!(found.score, Ok(value), "{pattern} {text}");
            let warning = found.warning.unwrap();
            let again = read(warning.rsplit('`').nth(1).unwrap(), text);
            assert_eq!((again.score, again.warning), (Ok(value), None), "{warning}");
        }
    }

    #[test]
    fn a_cut_that_may_be_meant_keeps_its_score_and_is_warned_of() {
        for (pattern, text, value) in [
            ("x ([0-9.]+)", "x 0,25", 0.0),
            ("x ([0-9.]+)", "x 1.0D-05", 1.0),
            ("loss ([0-9.]+)", "loss 0.5\nloss None", 0.5),
            ("x ([0-9.]+)", "x 1.2M", 1.2),
            ("x ([0-9.]+)", "x 1:30", 1.0),
            ("x ([0-9.]+)", "x 2 400 000", 2.0),
            ("([0-9.]+)s", "real\t1m30.5s", 30.5),
            (r"x (\d\.\d)", "x 0.25", 0.2),
            (r"^(\d+)", "5,100,200", 5.0),
            ("loss ([0-9.]+)", "loss 0.5\nloss -0.25", 0.5),
        ] {
            let found = read(pattern, text);
            assert_eq!((found.score, found.warning.is_some()), (Ok(value), true), "{pattern} {text}");
        }
    }

    #[test]
    fn a_sound_pattern_is_left_alone() {
        for (pattern, text, value) in [
            (r"(\d+) passed", "3 failed, 12 passed in 0.51s", 12.0),
            (r"score (\d+)/10", "score 7/10", 7.0),
            (r"took (\d+)\.\d+", "took 12.7", 12.0),
            (r"took ([0-9.]+)", "took 12.5ms, 3 runs", 12.5),
            (r"total (\d+)", "total 5.", 5.0),
            ("([0-9.]+)s", "real\t0m30.5s", 30.5),
            (r"epoch\D*(\d+)", "epoch-3", 3.0),
            (r"total\.+(\d+)", "total....5", 5.0),
            (r"^\d+,([0-9.]+)", "1,200.5", 200.5),
            (r"(\d+\.\d+)", "loss 0.5 after 3 epochs", 0.5),
            (r"loss: ([0-9.]+)", "loss: nan\nloss: 0.5\nloss: information", 0.5),
            (r"a=(\S+)|b=(\S+)", "a=1 b=2", 2.0),
            (r"\x1b\[32m(\d+)", "\x1b[32m4\x1b[0m", 4.0),
        ] {
            let found = read(pattern, text);
            assert_eq!((found.score, found.warning), (Ok(value), None), "{pattern} {text}");
        }
    }

    #[test]
    fn a_last_value_that_is_not_finite_does_not_fall_back_on_an_earlier_one() {
        for last in ["nan", "NaN", "inf", "-Infinity"] {
            assert!(read("loss: ([0-9.]+)", &format!("loss: 0.7\nloss: {last}\n")).score.is_err(), "{last}");
        }
        assert!(read(r"^loss: ([0-9.]+)$", "loss: 0.7\nloss: nan\n").score.is_err());
    }
}
