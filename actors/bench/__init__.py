"""The parts of the benchmark that need Ray."""
