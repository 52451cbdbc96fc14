#!/usr/bin/env bash
# Builds the API reference from the docstrings, as HTML in the given folder.
set -euo pipefail
output=${1:-build/api}
# pdoc does not see a name that a module makes only when it is asked for.
python -c 'import pdoc.__main__, zoo; zoo.load = zoo.load; pdoc.__main__.cli()' \
    --docformat google --no-show-source --output-directory "$output" \
    zoo zoo.{data,export,inference,training,training.recipe}
grep -q 'id="load"' "$output/zoo.html"
