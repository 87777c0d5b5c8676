"""What is told of a trial: analyses, its history, exports and the trail."""
