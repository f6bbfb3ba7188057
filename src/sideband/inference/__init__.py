"""Inference: binning, templates, the workspace, and what statistical back-ends return."""
