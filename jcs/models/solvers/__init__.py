"""Models with no weights, which serve any operator."""
