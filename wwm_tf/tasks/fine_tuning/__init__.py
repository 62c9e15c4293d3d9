"""What classification, reading and tagging share."""
