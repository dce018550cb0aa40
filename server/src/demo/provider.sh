#!/bin/sh
# Stands in for a cloud. A machine is a file that holds its order, and the demo runs an agent for each such file.
umask 077
cd "$(dirname "$0")/orders" || exit 1
mark=$(tee ../order.$$ | sed -n 's/.*"mark":"\([a-zA-Z0-9-]*\)".*/\1/p')
describe() { printf '{"id": "%s", "mark": "%s", "address": "127.0.0.1"}\n' "$1" "$1"; }
case $1 in
  create) mv ../order.$$ "$mark" && describe "$mark" ;;
  list) printf '[%s]' "$(for file in *; do [ ! -e "$file" ] || describe "$file"; done | paste -sd, -)" ;;
  destroy) rm -f "./$mark" ;;
esac
status=$?
rm -f ../order.$$
exit $status
