"""How a fit is shown: its summary, plots and report."""
