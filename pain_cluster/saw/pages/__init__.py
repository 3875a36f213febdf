"""The counts of the Saw Test as the archive and a bulk run both show them, and the page of a bulk run."""
