"""The package's exceptions."""


class Error(Exception):
    """A run was refused or has failed, or a run folder cannot be read."""


class TryAgain(Exception):
    """Raise it in `evaluate` or `propose` for a failure that is not the candidate's.

    The call is repeated with backoff, and nothing is scored for it.
    """
