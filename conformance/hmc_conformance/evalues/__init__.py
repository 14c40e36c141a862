"""The kinds of e-value, each written once. They know nothing of samplers.

An e-value is never negative, and under the null hypothesis its mean given the past is at most 1.
Functions return a row for each alternative hypothesis, and a column for each observation.
"""
