"""Two agents with a remote and a task list."""

from crew.job import Clone, Job


def run(job: Job) -> Clone:
    members = job.members()
    job.work_side_by_side(members, job.share_remote(members), job.share_task_list())
    return job.merge_unaided(members)
