"""Newton's method for a likelihood, with its rescues for estimates that diverge or meet a bound."""
