"""The manuscript pack: a Word file and figures for a journal, made from the same report as the page."""
