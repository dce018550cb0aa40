description: Converges a new machine the moment that it connects.
steps:
  converge:
    nodes: name in {{ parameters.nodes }}
    do: converge
triggers:
  - event: node.seen
    debounce: 1s
