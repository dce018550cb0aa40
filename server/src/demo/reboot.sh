#!/bin/sh
# Stands in for a reboot, so that the demo never restarts this machine.
sleep 1
echo "$$" >"$DEMO_HOME/boot_id"
