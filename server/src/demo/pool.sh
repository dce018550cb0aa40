#!/bin/sh
# Stands in for taking a node out of its load balancer's pool, and for putting it back.
echo "${PT__task:-}: pool ${PT_pool:-web}"
sleep 0.4
