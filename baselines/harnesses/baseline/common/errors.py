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
    """Sorts an SDK's error. The gateway passes a refusal on only if the request caused it."""
    status = getattr(error, "status_code", None)
    # A broken connection has no body, unlike an error event in a stream.
    in_stream = status in (None, 200) and getattr(error, "body", None) is not None
    kind = HarnessError if in_stream or status in (400, 403, 404, 413, 422) else OutageError
    return kind(f"the model call failed: {error}")
