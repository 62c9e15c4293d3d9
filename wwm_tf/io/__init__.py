"""Files and URLs, atomic writes, the model hub, progress bars and versioned JSON."""
