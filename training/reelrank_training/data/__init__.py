"""Read logs and feature tables as people save them."""
