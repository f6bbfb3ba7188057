"""Systematic variations: how they are stated, and what each does to each sample."""
