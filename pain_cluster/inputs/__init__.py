"""Users' text, tables and JSON; sentences and training pairs; pinned downloads."""
