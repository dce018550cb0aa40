#!/bin/sh
# Stands in for a service that takes a moment to answer after it starts.
started=$(cat "$DEMO_HOME/started" 2>/dev/null) || exit 1
[ $(($(date +%s) - started)) -ge 2 ] && echo "$DEMO_ROLE answers"
