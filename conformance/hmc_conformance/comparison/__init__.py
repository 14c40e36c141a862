"""Whether two samplers are the same kernel. Neither needs a claim, and neither need be correct."""
