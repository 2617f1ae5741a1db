#!/usr/bin/env bash
# Usage: fuzz.sh TIME
# Runs every fuzz target for TIME, one after another, as Go allows only one in a run.
# Shrinking each new input would take most of a short run, so it gets few tries.
set -euo pipefail

status=0
while IFS=: read -r file target; do
	echo "== $target, in $file"
	go test -run '^$' -fuzz "^$target\$" -fuzztime "$1" -fuzzminimizetime 50x "./$(dirname "$file")" | tail -n 30 || status=1
done < <(grep -r -o --include='*_test.go' '^func Fuzz[A-Za-z0-9_]*' internal | sed 's/:func /:/' | sort)
exit "$status"
