"""One loaded version. It knows no store, no registry and no event loop."""
