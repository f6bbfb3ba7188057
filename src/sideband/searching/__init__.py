"""The supervised search: from samples and systematics to templates, and from those to a limit."""
