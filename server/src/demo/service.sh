#!/bin/sh
# Stands in for the service manager, so that the demo touches none of this machine's services.
case $2 in
  status) test ! -e "$DEMO_HOME/stopped-$1" ;;
  stop) sleep 0.5 && touch "$DEMO_HOME/stopped-$1" ;;
  *) sleep 0.5 && rm -f "$DEMO_HOME/stopped-$1" ;;
esac
