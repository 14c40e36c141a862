"""The checks' e-values, failures and measurements, added up under one false-alarm bound."""
