def saved(folder, name, content):
    """Writes text or bytes, untranslated, under a path with a space in it."""
    path = folder / "my files" / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path
