"""The figures of the games: what is counted, over which matches, and how sure each number is."""
