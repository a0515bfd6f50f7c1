"""Models of several classes: multinomial, ordinal, discriminant and least squares."""
