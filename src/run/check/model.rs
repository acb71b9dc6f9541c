//! The rows that say whether the providers of `model`, `judge` and `backends.model` take a real request.

use super::findings::Findings;
use crate::budget::Halt;
use crate::model::{Fault, Gateway};
use crate::run::state::Run;

/// The account of the requests that `check` itself sends.
const ACCOUNT: &str = "check";

/// Call it after the baseline is scored. The baseline's own calls are the best proof, since they use the API and the
/// kind of request that a run will, and they leave nothing more to pay.
pub(super) fn check_models(run: &Run, found: &mut Findings) -> Result<(), Halt> {
    let models = &run.context.models;
    // A harness may use any API, but a judge is only ever called on its own.
    if let Some(gateway) = &models.frozen {
        check_model("model", gateway, true, found)?;
    }
    if let Some(gateway) = &models.judge {
        check_model("judge", gateway, false, found)?;
    }
    if let Some(gateway) = &models.proposer {
        check_model("backends.model", gateway, false, found)?;
    }
    Ok(())
}

fn check_model(
    row: &'static str,
    gateway: &Gateway,
    any_api: bool,
    found: &mut Findings,
) -> Result<(), Halt> {
    match gateway.working_path(ACCOUNT, any_api)? {
        Ok(path) => found.ok(row, format!("{} answers a real request on {path}", gateway.model().name), None),
        Err(Fault::OutOfMoney) => {
            found.warn(row, "not tried, as no request fits under the cap", "raise --max-usd")
        }
        Err(Fault::Outage(problem)) => {
            found.fail(
                row,
                problem,
                &format!("check `{row}.base_url` and that the server is up, or try later"),
            );
        }
        Err(Fault::Fatal(problem)) => {
            let (words, remedy) =
                problem.rsplit_once('\n').unwrap_or((&problem, "mend that, and check again"));
            found.fail(row, words, remedy);
        }
    }
    Ok(())
}
