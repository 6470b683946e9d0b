"""The blend: ridge models and small attention networks, mixed by how they do on held-out centres."""
