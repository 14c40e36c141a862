"""Adapters for sampling libraries. They translate, and never judge."""
