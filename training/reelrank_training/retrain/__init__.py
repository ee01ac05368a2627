"""Refit on the sources plus what the service has logged, and promote only through the gate."""
