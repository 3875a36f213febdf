"""What an archive must know of `jobs.probe`: the file of texts that a run read."""

from pain_cluster.results.archive.inputs import ArchivedExperiment

EXPERIMENT = ArchivedExperiment("probe", lambda run: run.prompt_file("texts"))
