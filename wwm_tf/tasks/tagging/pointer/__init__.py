"""GlobalPointer (Su et al. 2022) scores every span of a sentence for every type, so its entities may nest."""
