"""Learning methods, built from partitioners, samplers, learners and voters."""
