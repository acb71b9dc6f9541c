"""The ways in which a trial ends without an answer, each with its exit status."""

from __future__ import annotations


class HarnessError(Exception):
    """The model refused the harness's request. The trial fails."""

    status = 1
    stop = "request_refused"


class UsageError(HarnessError):
    """The settings or the task cannot be used."""

    status = 2
    stop = "bad_usage"


class OutageError(HarnessError):
    """Not the harness's fault: metaharness tries again and scores nothing."""

    status = 75
    stop = "outage"


def model_error(error: Exception) -> HarnessError:
    """Sorts an SDK's error by its HTTP status. Broken connections and streams have none."""
    status = getattr(error, "status_code", None)
    kind = HarnessError if status in (400, 413, 422) else OutageError
    return kind(f"the model call failed: {error}")
