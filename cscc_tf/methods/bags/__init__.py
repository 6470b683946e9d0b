"""What all models of a slide's bag of tile features share: reading, graphs, training and saving."""
