"""Multiple imputation: completed frames, and the pooling of any model that is fitted to them."""
