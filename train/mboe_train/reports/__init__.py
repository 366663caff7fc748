"""What a run or a grid of runs found, for people to read."""
