"""What users ask of a fit. Each answer comes from the design, the family and the parameters."""
