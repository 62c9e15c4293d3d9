"""Named entities, as a tag for each character."""
