"""Games between two models, each with a chat and a steering vector of its own."""
