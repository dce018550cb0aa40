#!/bin/sh
# Stands in for a package upgrade.
sleep 0.7
echo "Upgraded: ${PT_packages:-everything} (a stand-in script)"
