"""Statistics, plots and the HTML report builder. Nothing here knows about slides or networks."""
