"""Replies to a researcher's own prompts, under any arms and strengths: `jobs.generate`."""
