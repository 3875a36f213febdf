"""What a run needs of a model besides its weights: settings, chat format, vectors and adapter."""
