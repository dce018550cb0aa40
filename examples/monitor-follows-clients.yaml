name: monitor-follows-clients
description: The monitoring server finds its clients by a search, so it converges when one has come, changed or gone.
steps:
  monitor:
    nodes: role = "monitor"
    do: converge
triggers:
  - event: [node.joined, run.changed, node.decommissioned]
    nodes: role = "client"
    debounce: 10s
