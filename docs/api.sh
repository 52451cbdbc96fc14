#!/usr/bin/env bash
# Builds the API reference from the docstrings, as HTML in the given folder.
set -euo pipefail
pdoc --docformat google --no-show-source --output-directory "${1:-build/api}" \
    zoo zoo.{data,decoding,explain,export,inference,layers,models,training,training.recipe}
