//! Score expressions: arithmetic over named metrics, such as `score - 0.001 * seconds`.

const LONGEST: usize = 1000;
const DEEPEST: usize = 40;

/// A parsed expression.
#[derive(Clone, Debug)]
pub enum Expression {
    Number(f64),
    Metric(String),
    Unary(fn(f64) -> f64, Box<Expression>),
    Binary(fn(f64, f64) -> f64, Box<[Expression; 2]>),
}

impl Expression {
    /// The error gives the column and what was expected there.
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.len() > LONGEST {
            return Err(format!("is longer than {LONGEST} characters; compute it in the task instead"));
        }
        let mut parser = Parser { text, rest: text };
        let expression = parser.operation(0, 0)?;
        if parser.rest.trim().is_empty() { Ok(expression) } else { Err(parser.expected("an operator")) }
    }

    /// Computes the value, which may be infinite or NaN. The error is the name of a metric that `lookup` lacks.
    pub fn evaluate(&self, lookup: &dyn Fn(&str) -> Option<f64>) -> Result<f64, &str> {
        Ok(match self {
            Self::Number(number) => *number,
            Self::Metric(name) => lookup(name).ok_or(name.as_str())?,
            Self::Unary(function, inner) => function(inner.evaluate(lookup)?),
            Self::Binary(function, sides) => match (sides[0].evaluate(lookup)?, sides[1].evaluate(lookup)?) {
                // `min` and `max` would hide a NaN.
                (left, right) if left.is_nan() || right.is_nan() => f64::NAN,
                (left, right) => function(left, right),
            },
        })
    }
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn expected(&self, what: &str) -> String {
        let column = self.text[..self.text.len() - self.rest.trim_start().len()].chars().count() + 1;
        format!("needs {what} at column {column}")
    }

    fn eat(&mut self, symbol: char) -> bool {
        let Some(rest) = self.rest.trim_start().strip_prefix(symbol) else { return false };
        self.rest = rest;
        true
    }

    fn need(&mut self, symbol: char) -> Result<(), String> {
        if self.eat(symbol) { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"))) }
    }

    /// Parses an operand and the operators after it that bind at least as tightly as `strength`.
    fn operation(&mut self, strength: u8, depth: usize) -> Result<Expression, String> {
        if depth > DEEPEST {
            return Err(format!("nests more than {DEEPEST} deep; simplify it"));
        }
        let mut left = self.operand(depth + 1)?;
        loop {
            let symbol = self.rest.trim_start().chars().next().unwrap_or(' ');
            let (binds, right_binds, function): (u8, u8, fn(f64, f64) -> f64) = match symbol {
                '+' => (1, 2, |a, b| a + b),
                '-' => (1, 2, |a, b| a - b),
                '*' => (2, 3, |a, b| a * b),
                '/' => (2, 3, |a, b| a / b),
                '^' => (3, 3, f64::powf),
                _ => return Ok(left),
            };
            if binds < strength {
                return Ok(left);
            }
            self.eat(symbol);
            left = Expression::Binary(function, Box::new([left, self.operation(right_binds, depth + 1)?]));
        }
    }

    fn operand(&mut self, depth: usize) -> Result<Expression, String> {
        if self.eat('-') {
            return Ok(Expression::Unary(|value| -value, self.operation(3, depth)?.into()));
        }
        if self.eat('(') {
            let inner = self.operation(0, depth)?;
            return self.need(')').map(|()| inner);
        }
        let missing = self.expected("a number, a metric or `(`");
        let word = self.word();
        if word.starts_with(|c: char| c.is_ascii_digit() || c == '.') || word.is_empty() {
            return word.parse().map(Expression::Number).map_err(|_| missing);
        }
        if !self.eat('(') {
            return Ok(Expression::Metric(word.to_owned()));
        }
        let first = self.operation(0, depth)?;
        let call = match word {
            "abs" => Expression::Unary(f64::abs, first.into()),
            "log" => Expression::Unary(f64::ln, first.into()),
            "exp" => Expression::Unary(f64::exp, first.into()),
            "sqrt" => Expression::Unary(f64::sqrt, first.into()),
            "min" | "max" => {
                self.need(',')?;
                let function = if word == "min" { f64::min } else { f64::max };
                Expression::Binary(function, Box::new([first, self.operation(0, depth)?]))
            }
            _ => return Err(format!("calls `{word}`; use abs, log, exp, sqrt, min or max")),
        };
        self.need(')').map(|()| call)
    }

    fn word(&mut self) -> &'a str {
        let rest = self.rest.trim_start();
        let is_number = rest.starts_with(|c: char| c.is_ascii_digit() || c == '.');
        let belongs = |(at, c): &(usize, char)| {
            c.is_alphanumeric()
                || "_.".contains(*c)
                || (is_number && "+-".contains(*c) && rest[..*at].ends_with(['e', 'E']))
        };
        let end = rest.char_indices().find(|next| !belongs(next)).map_or(rest.len(), |(at, _)| at);
        let (word, after) = rest.split_at(end);
        self.rest = after;
        word
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn value(text: &str) -> Result<f64, String> {
        let lookup = |name: &str| (name == "score").then_some(0.5);
        Expression::parse(text)?.evaluate(&lookup).map_err(str::to_owned)
    }

    #[test]
    fn arithmetic_follows_the_usual_rules() {
        for (text, expected) in [
            ("score - 1e-1 * 5", 0.0),
            ("8 / 4 / 2 - 1 - 1", -1.0),
            ("-2 ^ 2", -4.0),
            ("2 ^ 3 ^ 2", 512.0),
            ("max(score, 2 * (1 + abs(-1)))", 4.0),
        ] {
            assert_eq!(value(text), Ok(expected), "{text}");
        }
        assert!(value("max(0 / 0, 1)").unwrap().is_nan());
    }

    #[test]
    fn mistakes_name_their_place() {
        assert_eq!(value("score +* 2").unwrap_err(), "needs a number, a metric or `(` at column 8");
        assert_eq!(value("(score").unwrap_err(), "needs `)` at column 7");
        assert_eq!(value("tokens").unwrap_err(), "tokens");
        assert!(value(&"(".repeat(900)).unwrap_err().contains("nests"));
    }

    proptest! {
        #[test]
        fn a_sum_of_products_has_the_value_that_rust_gives_it(
            terms in prop::collection::vec((any::<bool>(), -1e6..1e6_f64, 1e-6..1e6_f64), 1..12),
        ) {
            let mut text = "score".to_owned();
            let mut sum = 0.5_f64;
            for (adds, a, b) in terms {
                text += &format!("{}{a:e} * score/ {b}", if adds { "+" } else { " - " });
                sum += if adds { a * 0.5 / b } else { -(a * 0.5 / b) };
            }
            prop_assert_eq!(value(&text), Ok(sum));
        }

        #[test]
        fn parentheses_around_any_text_that_parses_change_nothing(
            text in r"(score|min\(|abs\(|[-+*/^(),.12eé\u{a0} ]){0,8}",
        ) {
            if let Ok(plain) = value(&text) {
                prop_assert_eq!(value(&format!("({text})")).map(|value| value.to_string()), Ok(plain.to_string()));
            }
        }
    }
}
