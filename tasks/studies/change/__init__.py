"""Change captioning: does the map show what changed, and does editing it change the caption?"""
