"""Errors, options, the context, results and the plugin registry: what every other layer stands on."""
