"""What events change: items' counts, and who took what lately. `live.LiveState` is the way in."""
