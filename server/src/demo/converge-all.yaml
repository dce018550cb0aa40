name: converge-all
description: Converge the whole fleet, four nodes at a time.
steps:
  everything:
    nodes: presence = "online"
    batch: 4
    tolerate: 1
    do: converge
