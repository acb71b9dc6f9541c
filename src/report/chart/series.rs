//! Charts along a run: each candidate's score, and the money spent.

use super::axis::{Axis, Frame};
use super::text::text_width;
use super::{Chart, Unit};
use crate::report::candidate::Candidate;
use crate::report::mark::Mark;
use crate::strategy::figure;

const LINE: &str = "m-9 0h18";
const WHISKER: &str = "m-4-6h8m-4 0v12m-4 0h8";

/// Scores with their intervals and outcomes. Candidates without a score stand in a row below.
pub fn scores(candidates: &[Candidate], title: &str) -> Chart {
    Chart::responsive("scores", "The score of each candidate", |canvas| {
        let place = |candidate: &Candidate| candidate.manifest.candidate_id.0 as f64;
        let values = candidates
            .iter()
            .flat_map(|one| one.score().into_iter().chain(one.interval.into_iter().flatten()));
        let x = Axis::over(
            candidates.iter().map(place),
            if canvas.is_narrow() { 5.0 } else { 12.0 },
            Unit::Index,
        );
        let height = if canvas.is_narrow() { 200.0 } else { 250.0 };
        let frame = Frame::draw(canvas, x, Axis::over(values, 5.0, Unit::Plain), title, height);
        let room = canvas.width / candidates.len() as f64;
        let (scale, whisker) = if room < 4.0 {
            (0.5, "whisker thin")
        } else if room < 9.0 {
            (0.7, "whisker thin")
        } else {
            (1.0, "whisker")
        };

        let leaders = || candidates.iter().filter(|one| one.manifest.was_best());
        let mut path: Vec<_> = leaders().filter_map(|one| Some(frame.at(place(one), one.score()?))).collect();
        let best = path.last().copied();
        if let Some((_, y)) = best
            && let Some(last) = candidates.last()
        {
            path.push((frame.at(place(last), 0.0).0, y));
        }
        canvas.steps("line c0 pale", &path);
        for one in candidates {
            let Some([(x, low), (_, high)]) =
                one.interval.map(|ends| ends.map(|end| frame.at(place(one), end)))
            else {
                continue;
            };
            let caps = if room < 12.0 { "" } else { "m-4 0h8m-4 0" };
            canvas.path(whisker, &format!("M{x:.1} {low:.1}{caps}V{high:.1}{caps}"));
        }
        // The candidates that were once the best are drawn last, so that nothing hides them.
        for one in candidates.iter().filter(|one| !one.manifest.was_best()).chain(leaders()) {
            let (x, y) = frame.at(place(one), one.score().unwrap_or(0.0));
            let at = (x, if one.score().is_some() { y } else { frame.bottom + 22.0 });
            canvas
                .item(Some(one.manifest.candidate_id), &one.tip(), |canvas| canvas.mark(at, one.mark, scale));
        }
        if let Some(((x, y), leader)) = best.zip(leaders().rfind(|one| one.score().is_some())) {
            let label = format!(
                "{} · {}",
                leader.manifest.candidate_id,
                leader.score().map(figure).unwrap_or_default()
            );
            let fits_right = x + 10.0 + text_width(&label) < canvas.width;
            let (x, class) = if fits_right { (x + 9.0, "label") } else { (x - 9.0, "label end") };
            canvas.text((x, y - 15.0), class, &label);
        }
        let has_unscored = candidates.iter().any(|one| one.score().is_none());
        if has_unscored {
            canvas.text((0.0, frame.bottom + 22.0), "", "none");
        }
        let end = frame.label_x(canvas, if has_unscored { 24.0 } else { 0.0 }, "Candidate");
        let used = Mark::ALL.into_iter().filter(|&mark| candidates.iter().any(|one| one.mark == mark));
        let mut legend: Vec<_> =
            used.map(Mark::look).chain([("Best so far", LINE, "line c0 pale")]).collect();
        if candidates.iter().any(|one| one.interval.is_some()) {
            legend.push(("95% interval", WHISKER, "whisker"));
        }
        canvas.legend(end, &legend)
    })
}

/// The running total of what the proposals are known to have cost.
pub fn spend(candidates: &[Candidate]) -> Option<Chart> {
    let mut total = 0.0;
    let mut totals = Vec::new();
    for one in candidates {
        total += one.manifest.cost_usd.unwrap_or(0.0);
        totals.push((one.manifest.candidate_id.0 as f64, total));
    }
    (total > 0.0).then(|| {
        Chart::responsive("spend", "Dollars spent on proposals, summed over the candidates", |canvas| {
            let x = Axis::over(
                totals.iter().map(|(x, _)| *x),
                if canvas.is_narrow() { 5.0 } else { 12.0 },
                Unit::Index,
            );
            let y = Axis::over([0.0, total], 3.0, Unit::Dollars);
            let frame = Frame::draw(canvas, x, y, "Known cost of proposals so far", 130.0);
            let points: Vec<_> = totals.iter().map(|&(x, y)| frame.at(x, y)).collect();
            canvas.steps("line soft", &points);
            for (one, &at) in candidates.iter().zip(&points).filter(|(one, _)| one.mark == Mark::Keep) {
                canvas.item(Some(one.manifest.candidate_id), &one.tip(), |canvas| {
                    canvas.mark(at, one.mark, 0.8)
                });
            }
            let end = frame.label_x(canvas, 0.0, "Candidate");
            canvas.legend(end, &[("Total", LINE, "line soft"), Mark::Keep.look()])
        })
    })
}
