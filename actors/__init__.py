"""The Ray side: actors, and starting or joining a cluster."""
