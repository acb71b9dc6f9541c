//! Fits files and evidence into the prompt of a proposer that can read nothing else.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::Briefing;
use super::excerpt::readable_trace;
use super::variables::add_model_variables;
use crate::agent::Editable;
use crate::env::RunContext;
use crate::input::{invalid, some_of};
use crate::process::clip;
use crate::store::{CandidateId, RunDir};
use crate::workspace::{Objects, Scope, TreeId};

/// English has about four bytes to a token, and code and other scripts have fewer.
const BYTES_PER_TOKEN: usize = 3;
/// The most files that a prompt holds, and the most that it only names.
const MOST_FILES: usize = 200;
const MOST_NAMED: usize = 30;
/// How many other files have their start shown, how long that is, and how large such a file may be.
const MOST_OPENED: usize = 12;
const LONGEST_START: usize = 1000;
const LARGEST_OPENED: usize = 4 << 20;
const MOST_DIFFS: usize = 3;
/// The traces of one task are much alike.
const TRACES_PER_TASK: usize = 2;
const LONGEST_EXCERPT: usize = 4000;

/// What there is to show.
pub(super) struct Material<'a> {
    objects: &'a Objects,
    tree: TreeId,
    scope: &'a Scope,
    max_file_bytes: Option<usize>,
    run: &'a RunDir,
    parent: CandidateId,
    trace_evidence: Option<&'a str>,
    /// The candidates whose diffs may be shown.
    edits: Vec<CandidateId>,
}

/// A prompt, and the files that its reply may change.
pub(super) struct Fitted<'a> {
    pub prompt: String,
    pub editable: Editable<'a>,
    /// Why some editable files are not in it.
    pub warnings: Vec<String>,
}

/// A template's variables, which grow for as long as the prompt stays under a limit.
struct Draft<'a> {
    values: Value,
    render: &'a dyn Fn(&Value) -> Result<String>,
    size: usize,
}

impl Draft<'_> {
    /// Sets the variable at `pointer`, unless the prompt would then have more than `limit` bytes.
    fn set(&mut self, pointer: &str, value: Value, limit: usize) -> Result<bool> {
        let swap =
            |values: &mut Value, value| values.pointer_mut(pointer).map(|it| std::mem::replace(it, value));
        let old = swap(&mut self.values, value).unwrap_or_default();
        let size = (self.render)(&self.values)?.len();
        if size <= limit {
            self.size = size;
        } else {
            swap(&mut self.values, old);
        }
        Ok(size <= limit)
    }

    /// Adds an item to the start or the end of a list, unless the prompt would then have more than `limit` bytes.
    fn add(&mut self, list: &str, item: Value, is_first: bool, limit: usize) -> Result<bool> {
        let mut items = self.values[list].as_array().cloned().unwrap_or_default();
        items.insert(if is_first { 0 } else { items.len() }, item);
        self.set(&format!("/{list}"), items.into(), limit)
    }

    /// The size that the prompt would have after using one of `parts` equal shares of the room that is left.
    fn share(&self, limit: usize, parts: usize) -> usize {
        self.size + limit.saturating_sub(self.size) / parts
    }
}

/// A file with a fence that none of its own can close.
fn file_value(path: &str, text: &str) -> Value {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let plain: Vec<&str> = text.trim_start_matches('\u{feff}').lines().collect();
    json!({"path": path, "text": plain.join("\n"), "fence": "`".repeat(longest.max(2) + 1)})
}

/// Fails if the baseline's files do not go into a prompt of `tokens` tokens, so that nothing is spent first.
pub fn must_fit(
    context: &RunContext,
    run: &RunDir,
    scope: &Scope,
    briefing: &Briefing,
    tokens: usize,
) -> Result<()> {
    let material = Material::of(context, run, scope, briefing, (CandidateId::BASELINE, context.baseline));
    let values = briefing.empty_variables(&context.project.config);
    material.fit(values, tokens, &|values| briefing.for_model.render(values)).map(drop)
}

impl<'a> Material<'a> {
    /// The material for a proposal that starts at this parent and tree.
    pub fn of(
        context: &'a RunContext,
        run: &'a RunDir,
        scope: &'a Scope,
        briefing: &'a Briefing,
        (parent, tree): (CandidateId, TreeId),
    ) -> Self {
        let max_file_bytes = context.project.config.max_file_bytes;
        let trace_evidence = briefing.trace_evidence.as_deref();
        let objects = context.objects();
        Self { objects, tree, scope, max_file_bytes, run, parent, trace_evidence, edits: Vec::new() }
    }

    pub fn with_edits(self, edits: Vec<CandidateId>) -> Self {
        Self { edits, ..self }
    }

    /// The prompt of at most `tokens` tokens. The editable files come first, and the evidence shares the rest.
    pub fn fit(
        &self,
        mut values: Value,
        tokens: usize,
        render: &dyn Fn(&Value) -> Result<String>,
    ) -> Result<Fitted<'a>> {
        let limit = tokens.saturating_mul(BYTES_PER_TOKEN);
        let mut files = self.objects.file_sizes(None, self.tree)?;
        files.sort_by_key(|(path, size)| (path.as_path().components().count(), *size));
        let (editable, others): (Vec<_>, Vec<_>) = files
            .into_iter()
            .map(|(path, size)| (path.to_string(), size))
            .partition(|(path, _)| self.scope.allows(path.as_ref()));
        let only_file = self.only_file(&editable);
        let mut take = |list: &str| values[list].as_array_mut().map(std::mem::take).unwrap_or_default();
        let [failures, passes, history, earlier, tasks] =
            ["failures", "passes", "history", "earlier", "tasks"].map(&mut take);
        add_model_variables(&mut values);
        values["only_file"] = json!(only_file);
        values["prompt_tokens"] = tokens.into();
        let mut draft = Draft { size: render(&values)?.len(), values, render };

        // A file that outgrew the prompt could never be edited again.
        let room = limit.saturating_sub(draft.size) / 4 * 3;
        let mut shown = BTreeMap::new();
        let mut left_out = Vec::new();
        let mut not_text = Vec::new();
        let most = draft.size + room;
        for (path, size) in &editable {
            // One file may take all the room, since there is no proposal without it.
            let most = if shown.is_empty() { limit } else { most };
            let may_fit = shown.len() < MOST_FILES && draft.size + size <= most;
            match may_fit.then(|| self.text_of(path)).transpose()? {
                Some(None) => not_text.push(path.clone()),
                Some(Some(text)) if draft.add("files", file_value(path, &text), false, most)? => {
                    shown.insert(path.clone(), text);
                }
                _ => left_out.push(path.clone()),
            }
        }
        if draft.size > limit || (shown.is_empty() && !left_out.is_empty()) {
            let least = draft.size + editable.iter().map(|(_, size)| *size).min().unwrap_or(0);
            let what = if left_out.is_empty() { "the goal".into() } else { some_of(&left_out, 3) };
            return Err(invalid!(
                "`backends.model.prompt_tokens` is {tokens}, which leaves no room for {what}; raise it well above {}",
                least / BYTES_PER_TOKEN
            ));
        }
        let link =
            only_file.as_ref().filter(|_| editable.is_empty()).map(|path| self.text_of(path)).transpose()?;
        if let Some((path, target)) = only_file.as_ref().zip(link.flatten()) {
            return Err(invalid!(
                "{path} is a link to {target}, and the `model` backend edits only plain files; allow that file in its place"
            ));
        }
        let not_text = (!not_text.is_empty()).then(|| {
            format!("{}: the `model` backend edits only UTF-8 text; save it as that", some_of(not_text, 3))
        });
        if let Some(problem) = not_text.as_ref().filter(|_| shown.is_empty()) {
            return Err(invalid!("{problem}"));
        }
        let too_long = (!left_out.is_empty()).then(|| {
            format!(
                "the `model` backend is not shown {}, and cannot edit that; raise `backends.model.prompt_tokens`, or narrow `allowed_write_paths`",
                some_of(&left_out, 3)
            )
        });

        // The newest attempts matter most, and they are listed last.
        for (list, items, is_newest_last) in
            [("history", history, true), ("earlier", earlier, true), ("tasks", tasks, false)]
        {
            let most = draft.share(limit, 5);
            let items: Vec<Value> = if is_newest_last { items.into_iter().rev().collect() } else { items };
            for item in items {
                if !draft.add(list, item, is_newest_last, most)? {
                    break;
                }
            }
        }
        if let Some(text) = self.trace_evidence {
            let room = draft.share(limit, 4) - draft.size;
            draft.set("/trace_evidence", clip(text, room).into(), limit)?;
        }
        let most = draft.share(limit, 2);
        self.add_other_files(&mut draft, &others, most)?;
        let unshown = left_out.iter().take(MOST_NAMED).collect::<Vec<_>>();
        draft.set("/unshown_files", json!(unshown), draft.share(limit, 5))?;
        for (list, items) in [("failures", failures), ("passes", passes)] {
            for item in items {
                draft.add(list, item, false, limit)?;
            }
        }
        if draft.values["other_files"] == json!([]) {
            let most = draft.share(limit, 3);
            self.add_overview(&mut draft, &others, most)?;
        }
        let most = draft.share(limit, 3);
        self.add_diffs(&mut draft, most)?;
        self.add_traces(&mut draft, limit)?;
        let editable = Editable {
            scope: self.scope,
            shown,
            only_file,
            max_file_bytes: self.max_file_bytes.map_or(room, |bytes| bytes.min(room)),
        };
        Ok(Fitted {
            prompt: render(&draft.values)?,
            editable,
            warnings: too_long.into_iter().chain(not_text).collect(),
        })
    }

    /// The file that a reply need not name: the only one of the scope, or the one that the scope says to create.
    fn only_file(&self, editable: &[(String, usize)]) -> Option<String> {
        let patterns: Vec<&str> = self.scope.patterns().map(|pattern| pattern.text()).collect();
        let is_file_name =
            |text: &str| Path::new(text).extension().is_some() && !text.contains(['*', '?', '[', '{']);
        match (editable, &patterns[..]) {
            ([(path, _)], _) => Some(path.clone()),
            ([], [path]) if is_file_name(path) => Some((*path).to_owned()),
            _ => None,
        }
    }

    /// A file's content, unless it is not text.
    fn text_of(&self, path: &str) -> Result<Option<String>> {
        let bytes = self.objects.file_in(self.tree, Path::new(path))?;
        Ok(bytes.and_then(|bytes| String::from_utf8(bytes).ok()).filter(|text| !text.contains('\0')))
    }

    /// Shows the rest of the harness if all of it fits. A few files of a large repository would only cost money.
    fn add_other_files(&self, draft: &mut Draft, others: &[(String, usize)], limit: usize) -> Result<()> {
        if others.len() > MOST_FILES
            || draft.size + others.iter().map(|(_, size)| size).sum::<usize>() > limit
        {
            return Ok(());
        }
        let mut files = Vec::new();
        for (path, _) in others {
            files.extend(self.text_of(path)?.map(|text| file_value(path, &text)));
        }
        draft.set("/other_files", files.into(), limit).map(drop)
    }

    /// Names the other files, and shows how the shallowest of them begin.
    fn add_overview(&self, draft: &mut Draft, others: &[(String, usize)], limit: usize) -> Result<()> {
        let most = draft.share(limit, 2);
        for (path, size) in others.iter().take(MOST_FILES) {
            if !draft.add("other_paths", format!("{path} ({size} bytes)").into(), false, most)? {
                break;
            }
        }
        let is_plain =
            |(path, size): &&(String, usize)| !path.starts_with('.') && (1..=LARGEST_OPENED).contains(size);
        let mut opened: Vec<_> = others.iter().filter(is_plain).collect();
        opened.sort_by_key(|(path, _)| !path.starts_with("README"));
        for (path, _) in opened.into_iter().take(MOST_OPENED) {
            if let Some(text) = self.text_of(path)? {
                draft.add(
                    "file_starts",
                    file_value(path, &text[..text.floor_char_boundary(LONGEST_START)]),
                    false,
                    limit,
                )?;
            }
        }
        Ok(())
    }

    /// Shows the edits of the latest candidates that were scored and not kept.
    fn add_diffs(&self, draft: &mut Draft, limit: usize) -> Result<()> {
        let history = draft.values["history"].as_array().cloned().unwrap_or_default();
        let discarded = history.iter().enumerate().rev().filter(|(_, it)| it["outcome"] == "discard");
        for (at, tried) in discarded.take(MOST_DIFFS) {
            let id = serde_json::from_value(tried["id"].clone())?;
            if self.edits.contains(&id) {
                let diff = excerpt_of(&self.run.candidate(id).proposal("workspace.diff"), str::to_owned)?;
                draft.set(&format!("/history/{at}/diff"), diff.into(), limit)?;
            }
        }
        Ok(())
    }

    /// Gives the first examples of each task their transcript, or else their trace or their log, while there is room.
    fn add_traces(&self, draft: &mut Draft, limit: usize) -> Result<()> {
        for list in ["failures", "passes"] {
            let examples = draft.values[list].as_array().cloned().unwrap_or_default();
            for (at, example) in examples.iter().enumerate() {
                let files = || example["files"].as_array().into_iter().flatten().filter_map(Value::as_str);
                let file = [".transcript.txt", ".trace.jsonl", ".log"]
                    .iter()
                    .find_map(|it| files().rfind(|file| file.ends_with(it)));
                let of_same_task =
                    examples[..at].iter().filter(|other| other["task"] == example["task"]).count();
                if let Some(file) = file.filter(|_| of_same_task < TRACES_PER_TASK) {
                    let trace =
                        excerpt_of(&self.run.candidate(self.parent).evaluation(file), readable_trace)?;
                    draft.set(&format!("/{list}/{at}/trace"), trace.into(), limit)?;
                }
            }
        }
        Ok(())
    }
}

/// The head and tail of a record, after `convert`.
fn excerpt_of(file: &Path, convert: fn(&str) -> String) -> Result<String> {
    let bytes = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    Ok(clip(convert(&String::from_utf8_lossy(&bytes)).trim(), LONGEST_EXCERPT).into_owned())
}
