"""What a report gives a manuscript about the two-button test."""
