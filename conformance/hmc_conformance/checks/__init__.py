"""The checks. Each is a small registered function that names its obligation and what it needs."""
