"""Using a trained model: from Python, as a SavedModel, or quantised."""
