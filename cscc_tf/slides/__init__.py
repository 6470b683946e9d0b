"""Reading slides, finding tissue, cutting tiles, stain and outlines."""
