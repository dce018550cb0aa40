description: Converges a new machine the moment that it connects.
steps:
  converge:
    nodes: name in {{ parameters.nodes }}
    do: converge
triggers:
  - event: node.seen
    nodes: role != "web" # A scaling group converges its own machines.
    debounce: 1s
