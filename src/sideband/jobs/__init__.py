"""Job files: reading them, and running what they describe."""
