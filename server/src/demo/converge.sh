#!/bin/sh
# Stands in for a Puppet run, with Puppet's detailed exit codes.
pause() { sleep "0.$((($$ + $1 * 7) % 6 + 3))"; }

echo "Applying the catalog for the role $DEMO_ROLE (a stand-in script)"
pause 1
if [ "$DEMO_ROLE" = backup ]; then
  echo "Error: Mount[/backup]: the volume is not attached" >&2
  exit 4
fi
if [ ! -e "$DEMO_HOME/installed" ]; then
  touch "$DEMO_HOME/installed"
  echo "Package[$DEMO_ROLE]: installed"
  pause 2
fi
echo "File[/etc/$DEMO_ROLE.conf]: content changed"
[ ! -e "$DEMO_HOME/pool" ] || sed 's/^/  server /' "$DEMO_HOME/pool"
pause 3
echo "Service[$DEMO_ROLE]: restarted"
date +%s >"$DEMO_HOME/started"
exit 2
