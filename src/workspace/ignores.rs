//! Reads the ignore files that apply to a folder, and what its repository tracks in spite of them.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::repository::Enclosing;
use super::{IgnoreFile, enclosing_repository};
use crate::input::Problem;
use crate::process::check_interrupt;

/// What the repository around a folder says of the folder's files.
#[derive(Default)]
pub(super) struct Surroundings {
    /// The ignore files outside the folder. A later one overrides an earlier one.
    pub files: Vec<IgnoreFile>,
    pub tracked: BTreeSet<PathBuf>,
    pub problems: Vec<Problem>,
}

/// The text of an ignore file, if there is one. As in git, one that cannot be read is only a warning.
fn read_text(file: &Path, problems: &mut Vec<Problem>) -> Option<String> {
    match std::fs::read(file) {
        Ok(text) => return Some(String::from_utf8_lossy(&text).into_owned()),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
        Err(error) => problems.push(Problem::new(
            format!("{} cannot be read ({error}), so what it ignores is in the snapshot", file.display()),
            "make it readable",
        )),
    }
    None
}

/// Reads an ignore file, unless it is a link. See [`IgnoreFile`] for `folder` and `prefix`.
pub(super) fn read_ignore_file(
    file: &Path,
    [folder, prefix]: [&Path; 2],
    problems: &mut Vec<Problem>,
) -> Option<IgnoreFile> {
    file.symlink_metadata().ok().filter(|stat| stat.is_file())?;
    let [folder, prefix] = [folder, prefix].map(|path| path.to_string_lossy().into_owned());
    Some(IgnoreFile { folder, prefix, text: read_text(file, problems)?, is_global: false })
}

impl Surroundings {
    /// The surroundings of `root`, with the user's global ignore file if `with_global`.
    pub fn of(root: &Path, with_global: bool) -> Result<Self> {
        let mut found = Self::default();
        let Some(git) = enclosing_repository(root) else { return Ok(found) };
        let facts = git.tracked(root).and_then(|tracked| Ok((tracked, git.ignores(root)?)));
        check_interrupt()?;
        match facts {
            Ok((tracked, is_ignored)) => {
                found.tracked = tracked;
                // The ignore files of a repository that ignores the whole folder do not apply.
                if !is_ignored {
                    found.read_above(&git, root, with_global)?;
                }
            }
            // Without knowing what is tracked, those ignore files could take away the harness itself.
            Err(error) => found.problems.push(Problem::new(
                format!(
                    "the git repository in {} cannot be read ({error:#}), so only the baseline's own .gitignore files \
                     decide what the snapshot holds",
                    git.top().display()
                ),
                "make `git status` work there, or list what must stay out in `exclude_paths`",
            )),
        }
        Ok(found)
    }

    fn read_above(&mut self, git: &Enclosing, root: &Path, with_global: bool) -> Result<()> {
        let top = git.top();
        if with_global && let Some(file) = git.global_ignore_file() {
            self.read_global(&file, root.strip_prefix(top)?);
        }
        let mut above: Vec<_> =
            root.ancestors().skip(1).take_while(|folder| folder.starts_with(top)).collect();
        above.reverse();
        let sources = above.into_iter().map(|folder| (folder.join(".gitignore"), folder));
        for (file, folder) in [(git.commondir().join("info/exclude"), top)].into_iter().chain(sources) {
            let place = [Path::new(""), root.strip_prefix(folder)?];
            self.files.extend(read_ignore_file(&file, place, &mut self.problems));
        }
        Ok(())
    }

    fn read_global(&mut self, file: &Path, prefix: &Path) {
        let Some(text) = read_text(file, &mut self.problems) else { return };
        // Such a rule is meant for a repository of dotfiles. Here it would drop every file that a proposer adds.
        let ignores_all =
            |line: &&str| line.contains('*') && line.trim_end().chars().all(|c| "*/".contains(c));
        if let Some(line) = text.lines().find(ignores_all) {
            self.problems.push(Problem::new(
                format!(
                    "git's global ignore file {} ignores everything with `{}`, and a run does not follow that rule",
                    file.display(),
                    line.trim_end()
                ),
                "list what must stay out of the snapshot in .gitignore or `exclude_paths`",
            ));
        }
        let text = text.lines().filter(|line| !ignores_all(line)).flat_map(|line| [line, "\n"]).collect();
        let prefix = prefix.to_string_lossy().into_owned();
        self.files.push(IgnoreFile { folder: String::new(), prefix, text, is_global: true });
    }
}
