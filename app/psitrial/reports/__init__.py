"""Results as words, marks, plots and paper. Nothing here knows of a request."""
