parameters:
  batch: { default: 100%, description: "How many nodes run at a time, such as 5 or 10%. Waves may grow, as in 1, 10%." }
  tags: { type: list, default: [], description: "Only the resources with one of these tags, separated by commas." }
  environment: { default: "", description: "Another environment than each node’s own, for this run." }
  timeout: { default: 30m, description: The time after which it is stopped on a node. }
steps:
  converge: { nodes: name ~ ".", do: converge }
