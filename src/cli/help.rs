//! The program's own help, which lists the commands in groups. clap has headings only for flags.

use clap::Command;

/// The headings, each with its commands.
const GROUPS: [(&str, &[&str]); 7] = [
    ("Set up", &["init", "tasks", "check"]),
    ("Search", &["optimize", "steer", "try", "refine"]),
    ("Measure without a search", &["verify", "ablate", "prune", "experiment"]),
    ("Read results", &["inspect", "ledger", "diff", "report", "summarize", "compare", "stats"]),
    ("Use a result", &["apply", "checkout"]),
    ("Other", &["completions", "help"]),
    ("From the Python metaharness", &["scaffold", "onboard", "smoke"]),
];

/// `program` with the grouped list in place of its usual one.
pub(super) fn with_groups(program: Command) -> Command {
    let heading = *program.get_styles().get_header();
    // The entries are clap's, so that they are aligned and wrapped for the terminal.
    let list = program.clone().help_template("{subcommands}").render_help().ansi().to_string();
    let mut entries: Vec<(String, String)> = Vec::new();
    for line in list.lines() {
        let plain = console::strip_ansi_codes(line);
        let name = plain.strip_prefix("  ").and_then(|rest| rest.split(' ').next()).unwrap_or_default();
        match entries.last_mut().filter(|_| name.is_empty()) {
            Some((_, entry)) => *entry += &format!("{line}\n"),
            None => entries.push((name.to_owned(), format!("{line}\n"))),
        }
    }
    let entry =
        |name: &&str| entries.iter().find(|(known, _)| known == name).map(|(_, entry)| entry.as_str());
    let groups = GROUPS.map(|(title, names)| {
        format!("{heading}{title}:{heading:#}\n{}\n", names.iter().filter_map(entry).collect::<String>())
    });
    program.help_template(format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{}{heading}Options:{heading:#}\n{{options}}{{after-help}}",
        groups.concat()
    ))
}
