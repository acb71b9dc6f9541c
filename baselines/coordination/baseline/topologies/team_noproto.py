"""The team, without its message protocol."""

from crew.job import Clone, Job

from topologies import team


def run(job: Job) -> Clone:
    return team.run(job, with_messages=False)
