"""What an archive must know of `jobs.generate`: the file of prompts that a run read."""

from pain_cluster.results.archive.inputs import ArchivedExperiment

EXPERIMENT = ArchivedExperiment("generate", lambda run: run.prompt_file("prompts"))
