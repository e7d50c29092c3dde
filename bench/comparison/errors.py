class BenchError(Exception):
    """A failure whose message is for the user."""
