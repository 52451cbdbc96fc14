"""The processors, reimplemented in the TensorFlow ops that TF Serving has."""
