name: clients-follow-monitor
description: Clients need the monitoring server's address and key, so they converge when a run has changed it.
steps:
  clients:
    nodes: role = "client"
    batch: 25%
    tolerate: 10%
    do: converge
triggers:
  - event: [node.joined, run.changed]
    nodes: role = "monitor"
    debounce: 10s
