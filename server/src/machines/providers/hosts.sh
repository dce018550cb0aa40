#!/bin/sh
# usage: claim MARK <USER_DATA | show | release MARK <WIPE
set -eu
mark=/var/lib/thenward-mark data=/var/lib/thenward-agent

case $1 in
  show) readlink "$mark" ;;
  claim)
    # A host that has an agent is somebody's node, mark or no mark.
    if [ "$(readlink "$mark")" != "$2" ]; then
      [ ! -e "$data" ] && ln -sT "$2" "$mark" 2>/dev/null || exit 75
    fi
    sh -s
    ;;
  release)
    [ "$(readlink "$mark")" = "$2" ] || exit 0
    if [ -d /run/systemd/system ]; then
      systemctl disable --now thenward-agent || true
    elif [ -e "$data/agent.lock" ] && ! flock -n "$data/agent.lock" true; then
      kill "$(cat /run/thenward-agent.pid)"
      flock -w 10 "$data/agent.lock" true
    fi
    sh -s
    if command -v puppet >/dev/null; then rm -rf "$(puppet config print --section agent ssldir)"; fi
    rm -rf "$data" /etc/thenward/token /etc/thenward/start "$mark"
    ;;
esac
