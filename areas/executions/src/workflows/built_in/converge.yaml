parameters:
  batch: { default: 100%, description: "How many nodes run at a time, such as 5 or 10%. A list such as 1, 10% gives growing waves." }
  tags: { type: list, default: [], description: "Apply only the resources with one of these tags, separated by commas." }
  environment: { default: "", description: "An environment to use for this run, in place of each node’s own." }
  timeout: { default: 30m, description: How long the job may run on each node before it is stopped. }
steps:
  converge: { nodes: name ~ ".", do: converge }
