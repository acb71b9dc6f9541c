"""A lead plans, two members build, and the lead integrates their work."""

from crew.job import Clone, Job


def run(job: Job, with_messages: bool = True) -> Clone:
    lead, members = job.clone("lead"), job.members()
    tools = [job.share_task_list(), job.share_scratchpad()]
    if with_messages:
        tools.append(job.share_messages())
    job.work(
        lead,
        f"Two agents are about to build one of these features each:\n{job.both_features()}",
        "Plan their work, and change no code. Put their steps on the task list, and write in the"
        " scratchpad how the features must fit together.",
        *tools,
    )
    job.work_side_by_side(members, job.share_remote(members), *tools)
    conflicted = job.merge(members, lead)
    job.work(
        lead,
        f"Your folder now holds the merged work on these features:\n{job.both_features()}",
        f"Resolve the conflict markers in {', '.join(conflicted)}."
        if conflicted
        else "The merge was clean.",
        "Integrate the features: make each work, alone and together with the other.",
        *tools,
    )
    return lead
