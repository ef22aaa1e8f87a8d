"""Random claims about random models, decided by the verifier and judged by an oracle that shares none of its code."""
