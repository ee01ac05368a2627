"""What the lists earn, by day and by scenario.

The figures are a function of the logged events, so they need no room in the store and no write per ranking.
Archived events are summed once, into the registry. A report adds those that the log still holds.
"""
