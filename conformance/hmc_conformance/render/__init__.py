"""The renderings of a report. Each is made from the report alone."""
