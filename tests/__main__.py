"""The entry point of `bazel test`."""

import sys

import pytest

sys.exit(pytest.main(sys.argv[1:]))
