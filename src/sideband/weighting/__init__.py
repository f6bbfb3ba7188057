"""Reweighting and unfolding: what their methods share, and their results."""
