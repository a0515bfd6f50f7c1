"""Effects of a treatment: `did` for staggered adoption, and `treatment_effect`."""
