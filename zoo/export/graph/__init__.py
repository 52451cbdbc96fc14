"""Each processor again, in the ops that TF Serving has."""
