"""`treatment_effect`: a treatment that depends on measured covariates."""
