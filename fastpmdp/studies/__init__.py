"""Studies: a grid of simulations, swept into a folder and reported as scaling laws."""
