"""The pages: one set of templates, written out by `jobs.report` and served by `jobs.serve`."""
