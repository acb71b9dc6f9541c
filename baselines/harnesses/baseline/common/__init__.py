"""What all harnesses share: the task, the model, the tools, the tool loop and the trace."""
