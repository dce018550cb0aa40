parameters:
  task: { description: "A task’s name, such as package or postgresql::sql." }
  with: { type: any, default: "", description: 'The task’s parameters, as a JSON object such as {"name": "nginx"}.' }
  batch: { default: 100%, description: "How many nodes run at a time, such as 5 or 10%. Waves may grow, as in 1, 10%." }
  tolerate: { default: "0", description: "How many nodes may fail before no more are started, such as 2 or 10%." }
  timeout: { default: 30m, description: The time after which it is stopped on a node. }
  trust_claims: { type: boolean, default: false, description: Send secrets to nodes that only their own facts select. }
steps:
  task: { nodes: name ~ ".", do: { task: facts } }
