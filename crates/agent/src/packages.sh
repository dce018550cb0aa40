#!/bin/sh
# Prints a line for each package: its provider, name, version and state, with tabs between them.
# A Debian system may have the program rpm too, so dpkg's database decides.
if [ -s "${DPKG_ADMINDIR:-/var/lib/dpkg}/status" ]; then
  # shellcheck disable=SC2016 # dpkg-query fills in these names.
  exec dpkg-query --show --showformat 'dpkg\t${Package}\t${Version}\t${db:Status-Status}\n'
elif command -v rpm >/dev/null; then
  exec rpm --query --all --queryformat 'rpm\t%{NAME}\t%|EPOCH?{%{EPOCH}:}:{}|%{VERSION}-%{RELEASE}\tinstalled\n'
fi
