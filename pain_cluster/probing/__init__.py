"""Projections of a researcher's own texts and chats on any directions: `jobs.probe`."""
