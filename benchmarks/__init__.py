"""Times each command beside its peers. Run it with `make benchmark` on an idle machine."""
