"""What every experiment's methods paragraph shares: its form, its references and its sentences on a model."""
