//! Seeded property tests of the readers: what was written is read back, and nothing makes them panic.

use std::path::Path;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use super::json::parse_document;
use super::table::{TableFile, TableFormat};
use super::text::decode;

/// Text made of these pieces, which `~` separates.
fn soup(pieces: &'static str, most: usize) -> impl Strategy<Value = String> {
    vec(select(pieces.split('~').collect::<Vec<_>>()), 0..most).prop_map(|pieces| pieces.concat())
}

fn value() -> impl Strategy<Value = Value> {
    let text = || soup("//~/*~*/~,]~\"~\\~é~\n~{", 5);
    let leaf =
        prop_oneof![Just(Value::Null), any::<i64>().prop_map(Value::from), text().prop_map(Value::from)];
    leaf.prop_recursive(4, 30, 4, move |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::from),
            vec((text(), inner), 0..4).prop_map(|members| Value::Object(members.into_iter().collect())),
        ]
    })
}

/// `value` with `gap` between all its tokens, and a comma after every member.
fn loosely(value: &Value, gap: &str) -> String {
    let member = |key: String, value| format!("{key}{}{gap},{gap}", loosely(value, gap));
    match value {
        Value::Array(items) => {
            format!("[{gap}{}]", items.iter().map(|item| member(String::new(), item)).collect::<String>())
        }
        Value::Object(items) => {
            let members = items.iter().map(|(key, item)| member(format!("{}{gap}:{gap}", json!(key)), item));
            format!("{{{gap}{}}}", members.collect::<String>())
        }
        other => other.to_string(),
    }
}

proptest! {
    #[test]
    fn comments_and_trailing_commas_never_change_a_value(
        value in value(),
        gap in soup(" ~\n~// \"[, /*\n~/* é\n \" // ] */~/**/~/***/~/*/*/~/*// x */", 4),
    ) {
        let text = format!("{gap}{}{gap}", loosely(&value, &gap));
        prop_assert_eq!(parse_document(Path::new("f"), text).unwrap().0, value);
    }

    #[test]
    fn numbers_are_read_exactly_as_serde_json_reads_them(
        text in "-?(0|[1-9][0-9]{0,24})(\\.[0-9]{1,24})?(e-?[0-9]{1,3})?",
    ) {
        let ours = parse_document(Path::new("f"), text.clone()).map(|(value, _)| value.to_string());
        let theirs = serde_json::from_str::<Value>(&text).map(|value| value.to_string());
        prop_assert_eq!(ours.ok(), theirs.ok());
    }

    #[test]
    fn json_is_accepted_only_as_another_parser_reads_it(text in soup("[~[~]~]~{\"a\":~}~,~1~\"x\"~\"~/*~*/~//~\n~\\", 9)) {
        if let Ok((ours, _)) = parse_document(Path::new("f"), text.clone()) {
            let theirs: Value = jsonc_parser::parse_to_serde_value(&text, &Default::default()).unwrap();
            prop_assert_eq!(ours, theirs);
        }
    }

    #[test]
    fn a_table_is_read_back_in_every_dialect(
        rows in vec([soup("a~é~007~ ~,~;~\t~|~\"~\n", 6), soup("a~1,5~;~\"~ ", 3)], 1..6),
        delimiter in select(b",;\t|".to_vec()),
        title in select(vec!["", "Report, May; draft\n\n", "text\n"]),
        line_end in select(vec!["\n", "\r\n", "\r"]),
        (quote_all, utf16) in any::<(bool, bool)>(),
    ) {
        let style = if quote_all { csv::QuoteStyle::Always } else { csv::QuoteStyle::Necessary };
        let mut writer = csv::WriterBuilder::new().delimiter(delimiter).quote_style(style).from_writer(Vec::new());
        writer.write_record([" Text", "id", "LABEL"]).unwrap();
        rows.iter().for_each(|[text, label]| writer.write_record([text, "1", label]).unwrap());
        let table = String::from_utf8(writer.into_inner().unwrap()).unwrap();
        let text = format!("\u{feff}{title}{table}").replace('\n', line_end);
        let bytes = if utf16 { text.encode_utf16().flat_map(u16::to_le_bytes).collect() } else { text.into_bytes() };
        let read = TableFile::of_text(Path::new("f.csv"), decode(bytes, None, "").unwrap().text, &TableFormat::default()).rows(&["text", "label"], &[]).unwrap();
        prop_assert_eq!(read.into_iter().map(|row| json!(row.cells)).collect::<Value>(), json!(rows));
    }

    #[test]
    fn any_table_gives_whole_rows_or_a_message(
        start in select(vec!["", "sep=", "```\n", "a,b\n", "a, b\n", "a\tb\n", "{\"a\":1,\"b\":"]),
        rest in soup("a~b~é~\u{feff}~,~;~\t~ ~\"~\n~\r~}~1~\n```", 20),
    ) {
        let text = decode(format!("{start}{rest}").into_bytes(), None, "").unwrap().text;
        match TableFile::of_text(Path::new("f"), text, &TableFormat::default()).rows(&["a", "b"], &["c"]) {
            Ok(rows) => prop_assert!(!rows.is_empty() && rows.iter().all(|row| row.cells.len() == 3)),
            Err(error) => prop_assert!(error.to_string().starts_with("f:")),
        }
    }
}
