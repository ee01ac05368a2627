"""Finding items by what they are: by a query's words or meaning, and by likeness to other items.

It knows positions, titles and feature values, and nothing of users. `item_search.py` is the way in.
"""
